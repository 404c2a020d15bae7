#!/usr/bin/env bash
# Train a TTS and a vocoder on AN4, and let asr1's recogniser tell how intelligible they are.
# shellcheck disable=SC2034 # the stages read these variables
called_from=$PWD
cd "$(dirname "$0")" || exit 1
. ./path.sh || exit 1
. ./cmd.sh || exit 1
. utils/asr_stages.sh
. utils/tts_stages.sh
. ../asr1/local/corpus.sh

units=word
vocoder_config=conf/univnet.yaml
asr_model=../asr1/exp/train_pytorch_train_specaug/results/model.last5.avg.best # the listener
asr_lm=../asr1/exp/train_rnnlm_pytorch_lm_word/rnnlm.model.best                # its language model
asr_decode_config=../asr1/conf/decode.yaml                                     # and its search

help_message="usage: $0 [--name value]...\n$(describe_variables run.sh ../asr1/local/corpus.sh utils/asr_defaults.sh)"
. utils/parse_options.sh
start_recipe "$@"

train_set=train
train_dev=dev
recog_set="dev test"

fetch_and_prepare_an4 full
run_tts_stages
