# shellcheck shell=bash disable=SC2034,SC2154
# Variants of an experiment: options of asr-train on run.sh's command line, and several seeds.

take_other_option() { training_words+=("$1" "$2"); }

# Sorts them into train_options, for every training, and method_options, each after its methods.
# Unless there is a tag they name the experiment, so that it does not replace another.
sort_training_flags() {
    local answer owners name flag value at=0
    answer=$(in_python training-flags) || exit
    for owners in $answer; do
        flag=${training_words[at]} value=${training_words[at + 1]} at=$((at + 2))
        if [ "$owners" = - ] || [ -z "$unlabeled$unpaired_speech$unpaired_text" ]; then
            train_options+=("$flag=$(as_called "$value")")
        else
            method_options+=("$owners" "$flag=$value")
        fi
        name=${flag#--}${value##*/}
        if [ -z "$tag" ]; then variant+=_${name//[^A-Za-z0-9.+-]/-}; fi
    done
}

run_all_seeds() {
    leave_stage
    if [ "$stop_stage" -ge 4 ]; then ASRKIT_STAGE_FILE='' in_python seeds; fi
}

# The rest is called from asrkit/recipes/seeds.py.

study_stage_of_all_seeds() {
    if in_stage "$1" "data for all seeds"; then in_python study "$2"; fi
}

run_one_seed() {
    name_experiments
    ASRKIT_STAGE=$stage in_python start >/dev/null
    run_model_stages
}

renamed_experiment() { name_experiments && printf '%s\n' "$expdir"; }

says_if_local() { if trains_here; then echo true; fi; }

# logged_in LOG COMMAND [WORD...]
logged_in() { "${@:2}" >"$1" 2>&1; }
