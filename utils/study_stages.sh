# shellcheck shell=bash disable=SC2154
# Stages 6 to 12, for a recipe that is given untranscribed speech or unpaired text. Every run goes
# on from the model of stages 4 and 5. The steps are in asrkit/recipes/study_steps.py.

# shellcheck source=tts_stages.sh
. utils/tts_stages.sh

run_study_stages() {
    if [ -z "${shares_data:-}" ] && in_stage 6 "the study's data"; then in_python study data; fi
    if in_stage 7 "control: more training on the transcribed speech alone"; then in_python study control; fi
    if [ -n "$unlabeled" ]; then
        if in_stage 8 "learning from the untranscribed speech"; then in_python study methods; fi
        if [ -n "$oracle" ] && in_stage 9 "oracle: more training with all the transcripts"; then
            in_python study oracle
        fi
    else
        if in_stage 8 "the TTS, on the paired data"; then in_python study tts; fi
        if in_stage 9 "the cycle"; then in_python study methods; fi
    fi
    if in_stage 10 "decoding and comparing"; then in_python study compare; fi
    if in_stage 11 "packing"; then in_python study pack; fi
    if $distil && in_stage 12 "a small streaming model"; then in_python study distil; fi
}
