#!/usr/bin/env bash
# From recordings and their transcripts to a packed model: ./run.sh --data SOURCE
# shellcheck disable=SC2034 # the stages read these variables
called_from=$PWD
cd "$(dirname "$0")" || exit 1
. ./path.sh || exit 1
. ./cmd.sh || exit 1
. utils/recipe.sh
. utils/asr_defaults.sh
. utils/asr_stages.sh
. utils/suggested.sh

data=        # a CSV, TSV or JSON Lines file, a folder of audio, or a Kaldi data directory
dev_data=    # the same for choosing among models; else speakers are held out of --data
test_data=   # and for the final score
text=        # plain text for the language model, a sentence a line
normalize=   # steps for all the text, such as lower,punctuation
import_opts= # for `asrkit data import`, such as "--text-column words --skip-bad true"

help_message="usage: $0 --data SOURCE [--name value]...
$(describe_variables run.sh utils/suggested.sh utils/asr_defaults.sh)"
. utils/parse_options.sh
start_recipe "$@"

train_set=train
train_dev=dev
recog_set="dev test"
lm_text=${text:-$lm_text}
experiment_name=${tag:-${pretrained:+fine_tuned}}
experiment_name=${experiment_name:-asr}

# import SOURCE SET [OPTION...]
import() {
    local more
    read -ra more <<<"$import_opts"
    asrkit data import "$(as_called "$1")" "data/$2" --normalize="$normalize" ${more[@]+"${more[@]}"} "${@:3}"
}

if in_stage 0 "data directories"; then
    [ -n "$data" ] || fail "say where your recordings are, with --data SOURCE. See --help."
    import "$data" all
    rm -rf data/{train,dev,test}
    asrkit data split data/all data ${dev_data:+--dev 0} ${test_data:+--test 0}
    if [ -n "$dev_data" ]; then import "$dev_data" dev; fi
    if [ -n "$test_data" ]; then import "$test_data" test; fi
fi
if [ -n "$unlabeled" ]; then
    if [ "$stage" -le 6 ]; then import "$unlabeled" unlabeled --no-text true; fi
    unlabeled=data/unlabeled
fi
take_suggestions
run_asr_stages
