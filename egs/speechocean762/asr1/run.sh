#!/usr/bin/env bash
# Train and score a recogniser on speechocean762: English read by Mandarin speakers, half of them children.
# shellcheck disable=SC2034 # the stages read these variables
called_from=$PWD
cd "$(dirname "$0")" || exit 1
. ./path.sh || exit 1
. ./cmd.sh || exit 1
. utils/asr_stages.sh
. local/corpus.sh

use_lm=false word_ngram_order=3
n_average=5 use_valbest_average=false

help_message="usage: $0 [--name value]...\n$(describe_variables local/corpus.sh utils/asr_defaults.sh)"
. utils/parse_options.sh
start_recipe "$@"

train_set=train
train_dev=dev
recog_set="dev test"

fetch_and_prepare_speechocean762
run_asr_stages
