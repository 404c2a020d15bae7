# shellcheck shell=bash disable=SC2154
# Stages 6 to 11, for a recipe that is given unpaired speech or text. As in study_stages.sh, whose
# steps these share, everything goes on from the model of stages 4 and 5 for equally many updates.

# shellcheck source=study_stages.sh
. utils/study_stages.sh

run_cycle_stages() {
    local mode
    if in_stage 6 "the unpaired speech and text"; then prepare_unpaired_data; fi
    if in_stage 7 "control: more training on the paired data alone"; then train_control; fi
    if in_stage 8 "the TTS, on the paired data"; then train_tts_and_reward "$unpaired_speech"; fi
    if in_stage 9 "the cycle"; then
        for mode in "${study_runs[@]}"; do train_cycle "$mode"; done
    fi
    if in_stage 10 "decoding and comparing"; then compare_cycles; fi
    if in_stage 11 "packing"; then pack_study; fi
}

prepare_unpaired_data() {
    if [ -n "$unpaired_speech" ]; then dump_extra_set "$unpaired_speech" unpaired; fi
    if [ -n "$unpaired_speech" ] && [ -n "$labeller" ]; then label_once "$unpaired_speech"; fi
    if [ -n "$unpaired_text" ]; then
        made_by 0 "$unpaired_text"
        asrkit tokenize "${unit_options[@]}" "$unpaired_text" "$(unpaired_tokens)"
        write_lm_text "$(lm_text_dir)_extra" "$(unpaired_tokens)"
        train_language_model "$(lm_text_dir)_extra" "$(extra_lm_dir)" \
            --n-average 1 --resume "$(only_auto "$lm_resume")"
    fi
}

# train_cycle speech|text|both|labelled
train_cycle() {
    case $1 in
    labelled) train_on_labels ;;
    speech) continue_with_cycle speech "$cycle_config" unpaired ;;
    text) continue_with_text text '' ;;
    both) continue_with_text both unpaired ;;
    esac
}

# continue_with_text RUN SPEECH_SET
continue_with_text() {
    made_by 6 "$(unpaired_tokens)"
    continue_with_cycle "$1" "$cycle_config" "$2" --unpaired-text "$(unpaired_tokens)"
}

compare_cycles() {
    local run tested=${recog_set##* }
    made_by 5 "${decode_dirs[@]}"
    decode_last "$expdir"
    decode_with_extra_lm "$tested" "$expdir" "$(decoded_model_name)"
    for run in control "${study_runs[@]}"; do
        if [ "$run" = control ]; then decode_run control 7; else decode_run "$run" 9; fi
        decode_with_extra_lm "$tested" "$(study_dir "$run")" "$(study_model_name)"
    done
    echo
    asrkit compare "${compared_dirs[@]}" --sets "$compared_sets" --tested "$tested" \
        --control "$(study_dir control)"
}

# decode_with_extra_lm SET EXPERIMENT MODEL: the cheap way to use the text, beside which the cycle
# should be judged.
decode_with_extra_lm() {
    if [ -n "$unpaired_text" ]; then
        decode_set "$1" "$2/results/$3" "$(extra_lm_dir)/$lang_model" "$(extra_lm_decode_dir "$2" "$3")"
    fi
}
