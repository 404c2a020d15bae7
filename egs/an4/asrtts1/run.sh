#!/usr/bin/env bash
# How much do speech without text, and text without speech, help through the ASR-TTS cycle?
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
continue_config=conf/continue.yaml
unpaired_speech=data/speech_only
unpaired_text=data/text_only/text
cycle_config=

help_message="usage: $0 [--name value]...\n$(describe_variables ../asr1/local/corpus.sh utils/asr_defaults.sh)"
. utils/parse_options.sh
start_recipe "$@"

# The reward that pays, unless another is asked for.
if [ -z "$reward_states$reward_lexicon$reward_config" ]; then
    reward_states=facebook/wav2vec2-base-960h
    if [ "$reward_layer" = 0 ]; then reward_layer=8; fi
fi
: "${cycle_config:=conf/cycle${reward_states:+_states}.yaml}"
if [ -n "${ASRKIT_OWN_VENV:-}" ]; then "$MAIN_ROOT/tools/install.sh" transformers; fi

train_set=train
train_dev=dev
recog_set="dev test"
study_prefix='' study_suffix=${tag:+_$tag}
experiment_name=seed$study_suffix

fetch_and_prepare_an4 cycle
run_asr_stages
