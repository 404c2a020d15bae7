#!/usr/bin/env bash
# Train and score a recogniser on one language of Mozilla's Common Voice.
# shellcheck disable=SC2034 # the stages read these variables
called_from=$PWD
cd "$(dirname "$0")" || exit 1
. ./path.sh || exit 1
. ./cmd.sh || exit 1
. utils/asr_stages.sh
. utils/suggested.sh

lang=en                     # the language's folder in the release, such as de or zh-CN
datadir=downloads           # holds that folder; $ASRKIT_CORPORA/commonvoice is searched next
normalize=lower,punctuation # what is done to the sentences

help_message="usage: $0 [--name value]...
$(describe_variables run.sh utils/suggested.sh utils/asr_defaults.sh)"
. utils/parse_options.sh
start_recipe "$@"

[[ $lang =~ ^[A-Za-z0-9-]+$ ]] || fail "--lang takes a code such as de or zh-CN, not '$lang'"
train_set=train_$lang
train_dev=dev_$lang
recog_set="dev_$lang test_$lang"
lmtag=${lmtag:-$lang}

corpus=$(as_called "$datadir")/$lang
[ -d "$corpus" ] || corpus=$(as_called "${ASRKIT_CORPORA:-.}")/commonvoice/$lang

# A release has a few empty clips, which are named and left out.
import() {
    asrkit data import "$corpus/$1.tsv" "$2" --normalize="$normalize" --language="$lang" \
        --skip-bad true "${@:3}"
}

if in_stage 0 "data directories"; then
    [ -d "$corpus/clips" ] || fail "there is no $datadir/$lang/clips. Mozilla asks you to accept its \
terms, so download the language from the Mozilla Data Collective (mozilladatacollective.com) and \
name its parent in --datadir."
    if [ -e "$corpus/train.tsv" ]; then
        import test "data/test_$lang"
        import dev "data/dev_$lang" --apart-from "data/test_$lang"
        import train "data/train_$lang" --apart-from "data/dev_$lang" "data/test_$lang"
    else
        import validated "data/local/$lang/all"
        asrkit data split "data/local/$lang/all" "data/local/$lang"
        for set in train dev test; do
            rm -rf "data/${set}_$lang" && mv "data/local/$lang/$set" "data/${set}_$lang"
        done
    fi
fi
take_suggestions
run_asr_stages
