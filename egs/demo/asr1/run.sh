#!/usr/bin/env bash
# Train and score a small recogniser on the synthetic speech in corpus/.
# shellcheck disable=SC2034 # the stages read these variables
called_from=$PWD
cd "$(dirname "$0")" || exit 1
. ./path.sh || exit 1
. ./cmd.sh || exit 1
. utils/asr_stages.sh

units=word
n_average=3
use_valbest_average=false

help_message="usage: $0 [--name value]...\n$(describe_variables utils/asr_defaults.sh)"
. utils/parse_options.sh
start_recipe "$@"

train_set=train
train_dev=dev
recog_set="dev test"

if in_stage -1 "download"; then
    echo "The corpus comes with the recipe."
fi
if in_stage 0 "data directories"; then
    python3 local/prepare_data.py corpus data
fi
run_asr_stages
