#!/usr/bin/env bash
# Train and score a recogniser on LibriSpeech: its mini set, 100 hours or all 960.
# shellcheck disable=SC2034 # the stages read these variables
called_from=$PWD
cd "$(dirname "$0")" || exit 1
. ./path.sh || exit 1
. ./cmd.sh || exit 1
. utils/asr_stages.sh
. local/corpus.sh

size=mini    # mini, 100 or 960
train_parts= # the corpus's parts to train on, instead of those of that size
units=unigram
nbpe='' train_config='' lm_config=''

help_message="usage: $0 [--name value]...
$(describe_variables run.sh local/corpus.sh utils/asr_defaults.sh)"
. utils/parse_options.sh
start_recipe "$@"

dev_parts="dev-clean dev-other" test_parts="test-clean test-other"
case $size in
    mini) : "${train_parts:=train-clean-5}" "${nbpe:=300}" && dev_parts=dev-clean-2 ;;
    100) : "${train_parts:=train-clean-100}" "${nbpe:=5000}" "${speed_perturb:=0.9 1.0 1.1}" ;;
    960) : "${train_parts:=train-clean-100 train-clean-360 train-other-500}" "${nbpe:=5000}" ;;
    *) fail "--size takes mini, 100 or 960, not '$size'" ;;
esac
: "${train_config:=conf/train_$size.yaml}" "${lm_config:=conf/lm_$size.yaml}"
train_set=train_$size
train_dev=dev_$size

fetch_and_prepare_librispeech
run_asr_stages
