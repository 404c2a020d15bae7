#!/usr/bin/env bash
# Teach Whisper Kichwa from ten minutes of transcripts and three hours of speech, with `asrkit new`'s defaults.
# shellcheck disable=SC2034 # the stages read these variables
called_from=$PWD
cd "$(dirname "$0")" || exit 1
. ./path.sh || exit 1
. ./cmd.sh || exit 1
. utils/asr_stages.sh
. utils/suggested.sh
. local/corpus.sh

pretrained=openai/whisper-base language=Kichwa

help_message="usage: $0 [--name value]...
$(describe_variables local/corpus.sh utils/suggested.sh utils/asr_defaults.sh)"
. utils/parse_options.sh
start_recipe "$@"

require_values '10min|1h|all' "10min, 1h or all" transcribed
require_values 'chapter|tenth' "chapter or tenth" dev
amount=$transcribed
if [ "$dev" = tenth ]; then amount+=_tenth; fi
train_set=train_$amount
train_dev=dev_$amount
recog_set="$train_dev test"
experiment_name=${tag:-$amount}
if [ "$transcribed" != all ]; then : "${unlabeled:=data/unlabeled_$amount}"; fi

fetch_and_prepare_killkan
take_suggestions
run_asr_stages
