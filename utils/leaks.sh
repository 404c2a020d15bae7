# shellcheck shell=bash disable=SC2154
# The check that no speech of dev or test is in another of a recipe's sets.

# A set that is missing is named by the stage that needs it.
require_no_leaks() {
    local set directory trains=() devs=() tests=()
    for directory in "data/$recorded_set" "$unlabeled" "$unpaired_speech" "$oracle"; do
        if [ -e "${directory:-/dev/null}/wav.scp" ]; then trains+=("$directory"); fi
    done
    for set in $held_out_sets; do
        # To score the training set under its own name hides nothing.
        if [[ $set = "$recorded_set" || $set = "$train_set" || ! -e data/$set/wav.scp ]]; then continue; fi
        if is_dev_set "$set"; then devs+=("data/$set"); else tests+=("data/$set"); fi
    done
    (((${#trains[@]} > 0) + (${#devs[@]} > 0) + (${#tests[@]} > 0) > 1)) || return 0
    check_once --train ${trains[@]+"${trains[@]}"} --dev ${devs[@]+"${devs[@]}"} --test ${tests[@]+"${tests[@]}"}
}

# Also a part of it that is scored on its own, as LibriSpeech's dev_clean is.
is_dev_set() { [[ $1 = "$train_dev" || $1 =~ (^|[^a-z])(dev|val|valid)([^a-z]|$) ]]; }

# check_once WORD...: after stage 2 the same tables are not checked again, as each stage then
# notices a change of audio itself.
check_once() {
    local word table checked passed=exp/.no_leaks.${recorded_set//\//_}
    checked=$(for word; do
        printf '%s\n' "$word"
        for table in "$word"/{wav.scp,segments,reco2file_and_channel}; do
            if [ -e "$table" ]; then cksum <"$table"; fi
        done
    done)
    if [ "$stage" -gt 2 ] && [ -e "$passed" ] && [ "$(<"$passed")" = "$checked" ]; then return; fi
    rm -f "$passed"
    asrkit data leaks "$@" || exit
    mkdir -p exp
    printf '%s\n' "$checked" >"$passed"
}
