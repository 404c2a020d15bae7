#!/usr/bin/env bash
# How much does untranscribed speech help? A quarter of AN4's training speakers keep their text.
# shellcheck disable=SC2034 # the stages read these variables
called_from=$PWD
cd "$(dirname "$0")" || exit 1
. ./path.sh || exit 1
. ./cmd.sh || exit 1
. utils/asr_stages.sh
. ../asr1/local/corpus.sh

units=word
recog_part=teacher
n_average=3
unlabeled=data/unlabeled
teacher_method=mean_teacher
oracle=data/oracle

help_message="usage: $0 [--name value]...\n$(describe_variables ../asr1/local/corpus.sh utils/asr_defaults.sh)"
. utils/parse_options.sh
start_recipe "$@"

train_set=train
train_dev=dev
recog_set="dev test"
study_prefix='' study_suffix=${tag:+_$tag}
experiment_name=seed$study_suffix

fetch_and_prepare_an4 semi
run_asr_stages
