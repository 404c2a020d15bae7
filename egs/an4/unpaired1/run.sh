#!/usr/bin/env bash
# A recogniser from no transcribed speech: some speakers give only their sentences, and the others
# only their speech. The seed model learns from synthetic voices that say those sentences.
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
speak_config=conf/speak.yaml
continue_config=conf/continue.yaml
unlabeled=data/unlabeled
label_with_lm=true
other_methods=cycle
oracle=data/oracle
study_scores_last=true

help_message="usage: $0 [--name value]...\n$(describe_variables ../asr1/local/corpus.sh utils/asr_defaults.sh)"
. utils/parse_options.sh
start_recipe "$@"

train_set=train
train_dev=dev
recog_set="dev test"
study_prefix='' study_suffix=${tag:+_$tag}
experiment_name=seed$study_suffix

fetch_and_prepare_an4 unpaired
if in_stage 0 "speech from the sentences"; then
    seed='' speak data/text_only/text data/train --ids true # every seed's runs share this speech
fi
run_asr_stages
