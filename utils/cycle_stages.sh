# shellcheck shell=bash disable=SC2034,SC2154
# Stages 6 to 11, for a recipe that is given unpaired speech or text. As in study_stages.sh, whose
# steps these share, everything goes on from the model of stages 4 and 5 for equally many updates.

# shellcheck source=study_stages.sh
. utils/study_stages.sh
# shellcheck source=tts_stages.sh
. utils/tts_stages.sh

run_cycle_stages() {
    local mode tokens=data/local/unpaired$unit_suffix.txt
    local possible=${unpaired_speech:+speech }${unpaired_text:+text ${unpaired_speech:+both}}
    [ -z "$pretrained" ] || fail "the cycle's TTS makes features, and a pretrained model takes sound"
    if $on_the_fly; then fail "the cycle's TTS needs dumped features. Use --on-the-fly false."; fi
    for mode in ${modes:=$possible}; do
        [[ " $possible " == *" $mode "* ]] || fail "with this data --modes takes $possible, not '$mode'"
    done
    if in_stage 6 "the unpaired speech and text"; then prepare_unpaired_data; fi
    if in_stage 7 "control: more training on the paired data alone"; then
        continue_from_seed control
    fi
    if in_stage 8 "the TTS, on the paired data"; then
        resume=$(only_auto "$resume") train_tts "$(study_dir tts)"
    fi
    if in_stage 9 "the cycle"; then
        for mode in $modes; do train_cycle "$mode"; done
    fi
    if in_stage 10 "decoding and comparing"; then compare_cycles; fi
    # shellcheck disable=SC2086
    if in_stage 11 "packing"; then pack_study $modes; fi
}

prepare_unpaired_data() {
    if [ -n "$unpaired_speech" ]; then dump_extra_set "$unpaired_speech" unpaired; fi
    if [ -n "$unpaired_text" ]; then
        made_by 0 "$unpaired_text"
        asrkit tokenize "${unit_options[@]}" "$unpaired_text" "$tokens"
        with_extra_lm train_language_model "$tokens"
    fi
}

# with_extra_lm COMMAND...: run it with the LM that has also read the unpaired text.
with_extra_lm() {
    local use_lm=true lmtag=${lmtag}_extra lmexpname=${lmexpname}_extra lmexpdir=${lmexpdir}_extra
    local lm_n_average=0 lm_resume=$lm_resume
    lm_resume=$(only_auto "$lm_resume")
    "$@"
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
        made_by 6 "$tokens"
        data+=(--unpaired-text "$tokens")
    fi
    continue_from_seed "$1" --config3 "$cycle_config" --tts-model "$tts" \
        --xvector-scp "$xvector_scp" "${data[@]}"
}

compare_cycles() {
    local mode compared=() tested=${recog_set##* }
    add_seed_row
    add_extra_lm_column "$expdir" "$(decoded_model_name)"
    for mode in control $modes; do
        if [ "$mode" = control ]; then add_row control 7; else add_row "$mode" 9; fi
        add_extra_lm_column "$(study_dir "$mode")" "$(study_model_name)"
    done
    echo
    asrkit compare "${compared[@]}" --sets "$recog_set ${unpaired_text:+$tested+text}" \
        --tested "$tested" --control "$(study_dir control)"
}

# The cheap way to use the text, beside which the cycle should be judged.
add_extra_lm_column() {
    local recog_set=$tested
    if [ -n "$unpaired_text" ]; then with_extra_lm add_decoded "$@"; fi
}
