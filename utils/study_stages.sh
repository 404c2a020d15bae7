# shellcheck shell=bash disable=SC2154
# Stages 6 to 11, for a recipe that is given untranscribed speech. The model of stages 4 and 5 is
# the seed. Everything trained here starts from it with the same settings and the same number of
# updates, and is averaged and decoded alike.

run_study_stages() {
    local method
    if in_stage 6 "features of the untranscribed speech"; then
        dump_extra_set "$unlabeled" unlabeled
    fi
    if in_stage 7 "control: more training on the labelled speech alone"; then
        continue_from_seed control
    fi
    if in_stage 8 "learning from the untranscribed speech"; then
        train_with_teacher teacher "$teacher_method"
        for method in $other_methods; do
            train_with_teacher "$method" "$method"
        done
    fi
    if [ -n "$oracle" ] && in_stage 9 "oracle: more training with all the transcripts"; then
        train_oracle
    fi
    if in_stage 10 "decoding and comparing"; then compare_with_control; fi
    # shellcheck disable=SC2086
    if in_stage 11 "packing"; then pack_study teacher $other_methods; fi
}

study_dir() { printf '%s\n' "exp/${study_prefix-${expname}_}$1${study_suffix:-}"; }

# A snapshot that --resume or --lm-resume names is one of the earlier stages'.
only_auto() { if [ "$1" = auto ]; then echo auto; fi; }

# dump_extra_set DATA_DIR NAME: normalised and tokenised by what the labelled set alone gave.
dump_extra_set() {
    made_by 0 "$1/wav.scp"
    made_by 2 "$dict"
    if [ "$input_kind" != sound ]; then
        asrkit fbank --cmd "$train_cmd" --nj "$nj" --log-dir "exp/make_fbank/$2" \
            --config "$fbank_config" "$1" "fbank/$2"
        dump_features "fbank/$2/feats.scp" "$2"
    fi
    make_json "$1" "$2"
}

# continue_from_seed NAME [OPTION...]
continue_from_seed() {
    local seed_model
    seed_model=$expdir/results/$(decoded_model_name)
    made_by 5 "$seed_model"
    resume=$(only_auto "$resume") train_recogniser "$(study_dir "$1")" \
        --config2 "$continue_config" --init "$seed_model" --n-average "$study_n_average" "${@:2}"
}

# train_with_teacher NAME METHOD
train_with_teacher() {
    local config=conf/$2.yaml lm=()
    [ -e "$config" ] || config=utils/conf/$2.yaml
    [ -e "$config" ] || fail "there is no method '$2'. Describe it in conf/$2.yaml."
    made_by 6 "$(json_of unlabeled)"
    if $label_with_lm && [ "$2" = pseudo_label ]; then
        $use_lm || fail "--label-with-lm true needs --use-lm true"
        lm=(--pseudo-label-lm "$(decoded_lm)")
    fi
    continue_from_seed "$1" --config3 "$config" --unlabeled-json "$(json_of unlabeled)" ${lm[@]+"${lm[@]}"}
}

train_oracle() {
    local log updates
    log=$(study_dir control)/results/log
    made_by 7 "$log"
    updates=$(sed -n 's/.*"iteration": \([0-9]*\).*/\1/p' "$log" | tail -n 1)
    dump_extra_set "$oracle" oracle
    continue_from_seed oracle --config3 "$oracle_config" --train-json "$(json_of oracle)" \
        --max-updates "$updates" --epochs "$updates"
}

compare_with_control() {
    local method compared=()
    add_seed_row
    add_row control 7
    for method in teacher $other_methods; do add_row "$method" 8; done
    if [ -n "$oracle" ]; then add_row oracle 9; fi
    echo
    asrkit compare "${compared[@]}" --sets "$recog_set" --control "$(study_dir control)" \
        --oracle "${oracle:+$(study_dir oracle)}"
}

# pack_study NAME...: these, the seed model and the control.
pack_study() {
    local name
    pack "$expdir" "$(decoded_model_name)" 5
    for name in control "$@"; do pack "$(study_dir "$name")" "$(study_model_name)" 10; done
}

# These add decode directories to their caller's `compared`.

add_seed_row() {
    local set
    for set in $recog_set; do
        compared+=("$(decode_dir_of "$expdir" "$(decoded_model_name)" "$set")")
    done
    made_by 5 "${compared[@]}"
}

# add_row NAME STAGE_THAT_TRAINS_IT
add_row() {
    local directory
    directory=$(study_dir "$1")
    made_by "$2" "$directory/results/teacher.acc.best"
    average "$directory/results" "$(study_model_name)" "$study_n_average" true --part teacher
    add_decoded "$directory" "$(study_model_name)"
}

# add_decoded EXPERIMENT MODEL
add_decoded() {
    decode_sets "$1" "$2"
    compared+=("${decode_dirs[@]}")
}

study_model_name() { average_name teacher "$study_n_average" true; }
