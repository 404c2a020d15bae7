#!/usr/bin/env bash
# From recordings, with or without transcripts, or from text alone, to a packed model: ./run.sh --data SOURCE
# shellcheck disable=SC2034 # the stages read these variables
called_from=$PWD
cd "$(dirname "$0")" || exit 1
. ./path.sh || exit 1
. ./cmd.sh || exit 1
. utils/asr_stages.sh
. utils/suggested.sh
. utils/own_data.sh

data=           # a manifest, a folder of recordings, or anything else that asrkit data import takes
dev_data=       # like --data, for the dev set; else speakers are held out of --data
test_data=      # like --data, for the test set; else speakers are held out of --data
text=           # plain text for the language model, a sentence a line
normalize=      # steps for all the text, such as lower,punctuation
audio_column=   # the column of audio files, if it is not found by itself
text_column=    # the column of transcripts, if it is not found by itself
speaker_column= # the column of speakers, if it is not found by itself
skip_bad=false  # leave out rows that cannot be used, instead of stopping

help_message="usage: $0 --data SOURCE [--name value]...
$(describe_variables run.sh utils/own_data.sh utils/suggested.sh utils/asr_defaults.sh)"
. utils/parse_options.sh
start_recipe "$@"

train_set=train
train_dev=dev
recog_set="dev test"
lm_text=$(from_caller "${text:-$lm_text}")
experiment_name=${tag:-${pretrained:+fine_tuned}}
experiment_name=${experiment_name:-asr}

if in_stage 0 "data directories"; then import_and_split; fi
leave_stage
if [ -n "$unlabeled" ]; then
    if [ "$stage" -le 6 ]; then import "$unlabeled" unlabeled --no-text true; fi
    unlabeled=data/unlabeled
fi
choose_what_to_score
if [ -z "$data" ]; then commands=''; fi # they are the training set itself, and no addition to it
take_suggestions
run_asr_stages
