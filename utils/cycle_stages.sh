# shellcheck shell=bash disable=SC2154
# Stages 6 to 11, for a recipe that is given unpaired speech or text. As in study_stages.sh, whose
# steps these share, everything goes on from the model of stages 4 and 5 for equally many updates.

# shellcheck source=study_stages.sh
. utils/study_stages.sh
# shellcheck source=tts_stages.sh
. utils/tts_stages.sh

run_cycle_stages() {
    local mode
    if in_stage 6 "the unpaired speech and text"; then prepare_unpaired_data; fi
    if in_stage 7 "control: more training on the paired data alone"; then
        continue_from_seed control
    fi
    if in_stage 8 "the TTS, on the paired data"; then
        train_tts "$(study_dir tts)" --resume "$(only_auto "$resume")"
    fi
    if in_stage 9 "the cycle"; then
        for mode in "${study_runs[@]}"; do train_cycle "$mode"; done
    fi
    if in_stage 10 "decoding and comparing"; then compare_cycles; fi
    if in_stage 11 "packing"; then pack_study; fi
}

prepare_unpaired_data() {
    if [ -n "$unpaired_speech" ]; then dump_extra_set "$unpaired_speech" unpaired; fi
    if [ -n "$unpaired_text" ]; then
        made_by 0 "$unpaired_text"
        asrkit tokenize "${unit_options[@]}" "$unpaired_text" "$(unpaired_tokens)"
        write_lm_text "$(lm_text_dir)_extra" "$(unpaired_tokens)"
        train_language_model "$(lm_text_dir)_extra" "$(extra_lm_dir)" \
            --n-average 1 --resume "$(only_auto "$lm_resume")"
    fi
}

# train_cycle speech|text|both
train_cycle() {
    local tts data=()
    tts=$(study_dir tts)/results/model.loss.best
    made_by 8 "$tts"
    if [ "$1" != text ]; then
        made_by 6 "$(json_of unpaired)"
        data+=(--unpaired-json "$(json_of unpaired)" --cycle-lm "$(decoded_lm)")
    fi
    if [ "$1" != speech ]; then
        made_by 6 "$(unpaired_tokens)"
        data+=(--unpaired-text "$(unpaired_tokens)")
    fi
    continue_from_seed "$1" --config3 "$cycle_config" --tts-model "$tts" \
        --xvector-scp "$xvector_scp" "${data[@]}"
}

compare_cycles() {
    local run tested=${recog_set##* }
    made_by 5 "${decode_dirs[@]}"
    decode_with_extra_lm "$tested" "$expdir" "$(decoded_model_name)"
    for run in control "${study_runs[@]}"; do
        if [ "$run" = control ]; then decode_run control 7; else decode_run "$run" 9; fi
        decode_with_extra_lm "$tested" "$(study_dir "$run")" "$(study_model_name)"
    done
    echo
    asrkit compare "${compared_dirs[@]}" --sets "$recog_set ${unpaired_text:+$tested+text}" \
        --tested "$tested" --control "$(study_dir control)"
}

# decode_with_extra_lm SET EXPERIMENT MODEL: the cheap way to use the text, beside which the cycle
# should be judged.
decode_with_extra_lm() {
    if [ -n "$unpaired_text" ]; then
        decode_set "$1" "$2/results/$3" "$(extra_lm_dir)/$lang_model" "$(extra_lm_decode_dir "$2" "$3")"
    fi
}
