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
    if in_stage 8 "the TTS"; then resume=$(only_auto "$resume") train_synthesisers; fi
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

# A mode that has the unpaired speech gets a TTS that has heard those speakers too.
train_synthesisers() {
    local guessed=data/local/guessed_$expname
    if [[ " $modes " == *" text "* ]]; then train_tts "$(study_dir tts)"; fi
    if [ "$modes" != text ]; then
        guess_transcripts "$guessed"
        train_tts "$(study_dir tts_adapted)" --train-json "$guessed/data.json"
    fi
}

# guess_transcripts DIRECTORY: the paired data, and the unpaired speech as the seed model hears it.
guess_transcripts() {
    local recog_set=unpaired
    made_by 6 "$(json_of unpaired)"
    decode_sets "$expdir" "$(decoded_model_name)"
    mkdir -p "$1"
    each_id_once "data/$train_set/text" "${decode_dirs[0]}/hyp.txt" >"$1/text"
    each_id_once "$(dump_of "$train_set")/feats.scp" "$(dump_of unpaired)/feats.scp" >"$1/feats.scp"
    awk '{ print $1, $1 }' "$1/text" |
        each_id_once "$(or_empty "data/$train_set/utt2spk")" "$(or_empty "$unpaired_speech/utt2spk")" - >"$1/utt2spk"
    asrkit data2json "${unit_options[@]}" "$1" "$dict" "$1/data.json"
}

each_id_once() { awk '!seen[$1]++' "$@"; }
or_empty() { if [ -e "$1" ]; then printf '%s\n' "$1"; else echo /dev/null; fi; }

# train_cycle speech|text|both
train_cycle() {
    local tts data=()
    case $1 in
        text) tts=tts ;;
        speech) tts=tts_adapted data=(--cycle-lm "$(decoded_lm)") ;;
        both) tts=tts_adapted data=(--cycle-lm "$(with_extra_lm decoded_lm)") ;;
    esac
    tts=$(study_dir $tts)/results/model.loss.best
    made_by 8 "$tts"
    if [ "$1" != text ]; then data+=(--unpaired-json "$(json_of unpaired)"); fi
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
