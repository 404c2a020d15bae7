#!/usr/bin/env bash
# Train Tacotron 2 on the demo corpus, and let asr1's recogniser tell how intelligible it is.
# shellcheck disable=SC2034 # the stages read these variables
called_from=$PWD
cd "$(dirname "$0")" || exit 1
. ./path.sh || exit 1
. ./cmd.sh || exit 1
. utils/asr_stages.sh
. utils/tts_stages.sh

units=word
tts_config=conf/tts.yaml
asr_model=../asr1/exp/train_pytorch_train_specaug/results/model.last3.avg.best # the listener
asr_lm=../asr1/exp/train_rnnlm_pytorch_lm_word/rnnlm.model.best                # its language model
asr_decode_config=../asr1/conf/decode.yaml                                     # and its search

help_message="usage: $0 [--name value]...\n$(describe_variables run.sh utils/asr_defaults.sh)"
. utils/parse_options.sh
start_recipe "$@"

train_set=train
train_dev=dev
recog_set="dev test"

if in_stage 0 "data directories"; then
    python3 ../asr1/local/prepare_data.py ../asr1/corpus data
fi
run_tts_stages
