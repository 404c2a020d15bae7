#!/usr/bin/env bash
# Train and score a recogniser on AN4, Carnegie Mellon's recordings of spelt names and numbers.
called_from=$PWD
cd "$(dirname "$0")" || exit 1
. ./path.sh || exit 1
. ./cmd.sh || exit 1
. utils/recipe.sh
. utils/asr_defaults.sh
. utils/asr_stages.sh

commit=b567d132f43304e70a2b2eca6077f22255311812
datadir=downloads # holds an4/, or gets it; $ASRKIT_CORPORA is searched next
data_url=https://github.com/cmusphinx/an4/archive/$commit.tar.gz # the corpus, if neither has it
units=bpe
nbpe=60
n_average=5
use_valbest_average=false

help_message="usage: $0 [--name value]...\n$(describe_variables run.sh utils/asr_defaults.sh)"
. utils/parse_options.sh
start_recipe "$@"

train_set=train
train_dev=dev
recog_set="dev test"

corpus=$(as_called "$datadir")/an4
if [ ! -d "$corpus" ] && [ -n "${ASRKIT_CORPORA:-}" ] && [ -d "$(as_called "$ASRKIT_CORPORA")/an4" ]; then
    corpus=$(as_called "$ASRKIT_CORPORA")/an4
fi

if in_stage -1 "download"; then
    asrkit download "$data_url" "$corpus"
fi
if in_stage 0 "data directories"; then
    made_by -1 "$corpus"
    python3 local/prepare_data.py "$corpus" data
fi
run_asr_stages
