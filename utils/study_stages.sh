# shellcheck shell=bash disable=SC2154
# Stages 6 to 11, for a recipe that is given untranscribed speech. The model of stages 4 and 5 is
# the seed. Everything trained here starts from it with the same settings and the same transcribed
# batches, and is averaged and decoded alike. All but the control add one batch of the other speech,
# of one size. asrkit/recipes/study.py names the runs.

# shellcheck source=reward_stages.sh
. utils/reward_stages.sh

run_study_stages() {
    local run
    if in_stage 6 "features of the untranscribed speech"; then
        dump_extra_set "$unlabeled" unlabeled
        if [ -n "$labeller" ]; then label_once "$unlabeled"; fi
    fi
    if in_stage 7 "control: more training on the labelled speech alone"; then train_control; fi
    if in_stage 8 "learning from the untranscribed speech"; then
        for run in "${study_runs[@]}"; do
            case $run in
            labelled) train_on_labels ;;
            cycle) train_with_cycle ;;
            *) train_with_teacher "$run" ;;
            esac
        done
    fi
    if [ -n "$oracle" ] && in_stage 9 "oracle: more training with all the transcripts"; then
        train_oracle
    fi
    if in_stage 10 "decoding and comparing"; then compare_with_control; fi
    if in_stage 11 "packing"; then pack_study; fi
}

# dump_extra_set DATA_DIR NAME: normalised and tokenised by what the labelled set alone gave.
dump_extra_set() {
    made_by 0 "$1/wav.scp"
    made_by 2 "$dict"
    if [ "$input_kind" != sound ]; then
        asrkit fbank --cmd "$train_cmd" --nj "$nj" --log-dir "exp/make_fbank/$2" \
            --config "$fbank_config" --bandwidth-of "data/$recorded_set" "$1" "fbank/$2"
        dump_features "$2"
    fi
    make_json "$1" "$2"
}

# label_once DATA_DIR
label_once() {
    label "$labeller" "$1" data/labelled --normalize-like "data/$original_set"
    dump_extra_set data/labelled labelled
}

# continue_from_seed RUN [OPTION...]
continue_from_seed() {
    local seed_model max_epochs
    seed_model=$expdir/results/$(decoded_model_name) max_epochs=$(study_epochs)
    made_by 5 "$seed_model"
    if [ "$resume" = auto ] && is_cleared "$1"; then
        echo "$(study_dir "$1") is complete. Without --resume it is trained again."
        return
    fi
    train_recogniser "$(study_dir "$1")" --config2 "$continue_config" --init "$seed_model" \
        --n-average "$study_n_average" --resume "$(only_auto "$resume")" \
        ${max_epochs:+--epochs "$max_epochs"} "${@:2}"
}

train_control() { continue_from_seed control ${shared_objective[@]+"${shared_objective[@]}"}; }

# continue_with_method RUN CONFIG [OPTION...]
continue_with_method() {
    asrkit recipe method -- "$2"
    continue_from_seed "$1" --config3 "$2" "${@:3}"
}

# is_cleared RUN: stage 11 has removed its snapshots, and left their mean.
is_cleared() {
    local results snapshots
    results=$(study_dir "$1")/results
    snapshots=("$results"/snapshot.*)
    [ ! -e "${snapshots[0]}" ] && [ -e "$results/$(study_model_name)" ]
}

# train_with_teacher RUN
train_with_teacher() {
    local lm
    lm=$(labelling_lm "$1")
    made_by 6 "$(json_of unlabeled)"
    continue_with_method "$1" "$(method_config "$1")" "${unlabeled_batch[@]}" \
        --unlabeled-json "$(json_of unlabeled)" ${lm:+--pseudo-label-lm "$lm"}
}

train_with_cycle() {
    train_tts_and_reward "$unlabeled"
    continue_with_cycle cycle "$(method_config cycle)" unlabeled
}

train_on_labels() {
    made_by 6 "$(json_of labelled)"
    continue_with_labels labelled
}

# The transcripts stand in for the labels. Its config cannot change the number of updates.
train_oracle() {
    local updates
    made_by 7 "$(study_dir control)/results/log"
    updates=$(asrkit recipe latest -- iteration "$(study_dir control)/results/log")
    asrkit data subset --utt-list "data/$original_set/text" --exclude true "$oracle" data/revealed
    dump_extra_set data/revealed oracle
    continue_with_labels oracle --config3 "$oracle_config" --max-updates "$updates" --epochs "$updates"
}

# continue_with_labels RUN [OPTION...]: they are in the set of the run's name.
continue_with_labels() {
    continue_from_seed "$1" --objective fixed_labels --unlabeled-json "$(json_of "$1")" \
        "${unlabeled_batch[@]}" "${@:2}"
}

compare_with_control() {
    local run
    made_by 5 "${decode_dirs[@]}"
    decode_last "$expdir"
    decode_run control 7
    for run in "${study_runs[@]}"; do decode_run "$run" 8; done
    if [ -n "$oracle" ]; then decode_run oracle 9; fi
    echo
    asrkit compare "${compared_dirs[@]}" --sets "$compared_sets" --tested "${recog_set##* }" \
        --control "$(study_dir control)" --oracle "${oracle:+$(study_dir oracle)}"
}

# decode_run RUN STAGE_THAT_TRAINS_IT
decode_run() {
    local directory
    directory=$(study_dir "$1")
    made_by "$2" "$directory/results/teacher.acc.best"
    if ! is_cleared "$1"; then
        made_by "$2" "$directory"/results/snapshot.*
        average "$directory/results" "$(study_model_name)" "$study_n_average" true --part teacher
    fi
    decode_sets "$directory" "$(study_model_name)"
    decode_last "$directory"
}

# decode_last EXPERIMENT: what someone with no transcripts for dev would have to take.
decode_last() {
    $study_scores_last || return 0
    local model tested=${recog_set##* } snapshots=("$1"/results/snapshot.*)
    model=$(last_model_name)
    if [ -e "${snapshots[0]}" ]; then average "$1/results" "$model" 1 false --part "$recog_part"; fi
    decode_set "$tested" "$1/results/$model" "$(decoded_lm)" "$(decode_dir_of "$1" "$model" "$tested")"
}

pack_study() {
    local run
    pack "$expdir" "$(decoded_model_name)" 5
    for run in control "${study_runs[@]}"; do
        pack "$(study_dir "$run")" "$(study_model_name)" 10
    done
    if ! $study_keeps_snapshots; then clear_snapshots; fi
    say_which_to_ship
}

# With an optimiser's state and a teacher, each is four times the size of the model. The seed keeps
# those that stage 5 reads, or else its last, to be resumed from.
clear_snapshots() {
    local run last snapshot
    for run in control "${study_runs[@]}" ${oracle:+oracle}; do
        if [ -e "$(study_dir "$run")/results/$(study_model_name)" ]; then
            rm -f "$(study_dir "$run")"/results/snapshot.*
        fi
    done
    if [ "$n_average" -eq 0 ] && [ -z "$recog_model" ]; then
        last=$(asrkit recipe latest -- snapshot "$expdir/results/log")
        for snapshot in "$expdir"/results/snapshot.*; do
            if [ "${snapshot##*/}" != "$last" ]; then rm -f "$snapshot"; fi
        done
    fi
    echo "Removed the snapshots that are not needed now. --study-keeps-snapshots true would keep them."
}

say_which_to_ship() {
    local best
    if [ ${#dev_dirs[@]} -eq 0 ]; then
        echo "Add $train_dev to recog_set to be told which model to ship: a test set must not choose."
        return
    fi
    best=$(asrkit recipe best -- "${dev_dirs[@]}")
    echo "Ship $best/model, which makes the fewest errors on the dev set."
    say_how_to_transcribe "$best"
}
