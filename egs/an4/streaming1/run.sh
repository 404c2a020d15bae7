#!/usr/bin/env bash
# A recogniser for live speech on AN4. It is scored as it streams, in chunks of 240 ms.
# shellcheck disable=SC2034 # the stages read these variables
called_from=$PWD
cd "$(dirname "$0")" || exit 1
. ./path.sh || exit 1
. ./cmd.sh || exit 1
. utils/asr_stages.sh
. ../asr1/local/corpus.sh

units=word
n_average=5
use_valbest_average=false

help_message="usage: $0 [--name value]...\n$(describe_variables ../asr1/local/corpus.sh utils/asr_defaults.sh)"
. utils/parse_options.sh
start_recipe "$@"

train_set=train
train_dev=dev
recog_set="dev test"

fetch_and_prepare_an4 full
run_asr_stages
