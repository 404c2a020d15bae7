# shellcheck shell=bash disable=SC2154
# What every recipe needs around its stages. It is sourced from the recipe's directory.

export ASRKIT_CALLED_FROM=${called_from:-}
recipe_words=("$@") asked_options=() layout_values=() running_stage=''

fail() {
    printf 'run.sh: error: %s\n' "$1" >&2
    exit 1
}

# start_recipe "$@": call it once the options are parsed.
start_recipe() {
    set -euo pipefail
    [ $# -eq 0 ] || fail "unexpected argument '$1'. See --help."
    local name
    for name in stage stop_stage; do
        [[ ${!name} =~ ^-?[0-9]+$ ]] || fail "--${name//_/-} takes a whole number, not '${!name}'"
    done
    note_what_was_asked
    if ${allow_stale:-false}; then export ASRKIT_ALLOW_STALE=true; fi
    if ${overwrite:-false}; then export ASRKIT_OVERWRITE=true; fi
    if [ -n "${ASRKIT_OWN_VENV:-}" ]; then
        "$MAIN_ROOT/tools/install.sh"
    fi
    if [ -n "${ngpu+set}" ]; then choose_gpus; fi
    if [ -n "${pretrained:-}" ]; then take_pretrained; fi
}

# Before run.sh or a stage changes them: the variables, and which of them the user has set.
note_what_was_asked() {
    local name word previous=''
    for name in $(variables_in "${0##*/}" local/corpus.sh utils/{own_data,asr_defaults}.sh); do
        if [ -n "${!name+set}" ]; then asked_options+=("asked:$name=${!name}"); fi
    done
    for word in ${recipe_words[@]+"${recipe_words[@]}"}; do
        if [ -z "$previous" ]; then
            previous=${word#--}
            asked_options+=("given:${previous//-/_}")
            continue
        fi
        if [ "$previous" = config ] && [ -f "$word" ]; then
            while read -r name; do asked_options+=("given:${name%=}"); done \
                < <(sed 's/#.*//' "$word" | grep -o '[A-Za-z_][A-Za-z0-9_]*=')
        fi
        previous=''
    done
}

# variables_in FILE...: those that they set at the start of a line.
variables_in() {
    local file
    for file; do
        if [ -f "$file" ]; then sed -n 's/^\([A-Za-z_]*\)=.*/\1/p' "$file"; fi
    done
}

# Only where jobs run on this machine does it say what GPUs they will have.
choose_gpus() {
    local is_local=false name
    if [[ ${cuda_cmd:-} =~ (^|/)run\.pl( |$) ]]; then is_local=true; fi
    if [ -z "$ngpu" ] && $is_local && command -v nvidia-smi >/dev/null; then
        ngpu=$(asrkit recipe gpus)
        # shellcheck disable=SC2034 # asr_train.py is left to choose, for a user's own class
        asked_ngpu=
    fi
    : "${ngpu:=0}"
    if $is_local; then : "${decode_ngpu:=$ngpu}"; else : "${decode_ngpu:=0}"; fi
    for name in ngpu decode_ngpu; do
        [[ ${!name} =~ ^[0-9]+$ ]] || fail "--${name//_/-} takes a whole number, not '${!name}'"
    done
    if [ "$((ngpu + decode_ngpu))" -eq 0 ]; then export ASRKIT_NO_GPU=1; fi
}

# in_decoding_jobs asrkit COMMAND [WORD...]: for a command that runs a model over a set.
in_decoding_jobs() {
    if [ "${decode_ngpu:-0}" -gt 0 ]; then
        "$1" "$2" --cmd "$decode_cmd --gpu 1" --nj "$decode_ngpu" "${@:3}"
    else
        ASRKIT_NO_GPU=1 "$1" "$2" --cmd "$decode_cmd" --nj "$nj" "${@:3}"
    fi
}

# Whisper has tokens of its own, and takes no language model. After stage 4 the source may be gone.
# shellcheck disable=SC2034 # the stages read these variables
take_pretrained() {
    if [ "$stage" -le 4 ]; then
        has_own_tokens=$(asrkit recipe pretrained -- "$pretrained")
    else
        has_own_tokens=$(asrkit recipe pretrained -- "$pretrained" 2>/dev/null || echo false)
    fi
    if $has_own_tokens; then use_lm=false word_ngram_order=0; fi
}

# in_stage NUMBER TITLE: succeeds, and says so, if that stage is to run.
in_stage() {
    leave_stage
    [ "$stage" -le "$1" ] && [ "$1" -le "$stop_stage" ] || return 1
    if [ "$1" = 0 ] || [ "$1" = 1 ]; then lock_stage "$1"; fi
    running_stage=$1
    export ASRKIT_STAGE=$1 # the commands note it in their records
    echo "$1" >"${ASRKIT_STAGE_FILE:-/dev/null}" # where recipe.sbatch goes on when it is requeued
    printf '\n== stage %s: %s (at %d:%02d)\n' "$1" "$2" $((SECONDS / 60)) $((SECONDS % 60))
}

# lock_stage NUMBER. Later stages may run side by side, for other experiments, so there each command
# locks only what it makes.
lock_stage() {
    local status=0 name=${train_set:-}
    mkdir -p exp
    exec 87>"exp/.stage$1.${name//\//_}.lock"
    python3 -IS utils/lock_descriptor.py <&87 || status=$?
    [ $status -ne 3 ] || fail "another run is in stage $1 here. Wait for it, or stop it."
}

# The stage has succeeded, so its options are recorded for a later start to be checked against.
# `in_stage` is called as a condition, where `set -e` does not hold.
leave_stage() {
    local values=(${layout_values[@]+"${layout_values[@]}"})
    if [ "$running_stage" = 0 ] && [ -n "${train_set:-}" ]; then values=("train_set=$train_set"); fi
    if [[ $running_stage == [01236] && ${#values[@]} -gt 0 ]]; then
        asrkit recipe finished -- "$running_stage" "${values[@]}" \
            ${asked_options[@]+"${asked_options[@]}"} >/dev/null || exit
    fi
    running_stage=''
    unset ASRKIT_STAGE
    exec 87>&-
}

# made_from OUTPUT INPUT...: record it for a file that no command of asrkit's has made.
made_from() { asrkit recipe record -- "$@"; }

# made_by STAGE FILE...: stop unless that stage has made these files.
made_by() {
    local maker=$1 file
    shift
    for file; do
        [ -e "$file" ] || fail "$file is missing. Stage $maker makes it: ./run.sh --stage $maker"
    done
}

# A snapshot that --resume or --lm-resume names is one of the earlier stages'.
only_auto() { if [ "$1" = auto ]; then echo auto; fi; }

# as_called PATH: the recipe's own if it has one, and otherwise from where run.sh was called.
as_called() { if [ -n "$1" ]; then asrkit recipe path -- "$1"; fi; }

# take_from_python ACTION [WORD...]: give `asrkit recipe` the variables, and define what it prints.
take_from_python() {
    local name definitions assignments=()
    for name in train_set train_dev recog_set experiment_name study_prefix study_suffix \
        $(variables_in utils/asr_defaults.sh); do
        if [ -n "${!name+set}" ]; then assignments+=("$name=${!name}"); fi
    done
    if [ "$1" = names ]; then layout_values=("${assignments[@]}"); fi
    definitions=$(asrkit recipe "$1" -- "${@:2}" "${assignments[@]}" \
        ${asked_options[@]+"${asked_options[@]}"}) || exit
    eval "$definitions"
}

# describe_variables FILE...: list as flags the top-level variables that have a comment.
describe_variables() {
    local name comment
    sed -n 's/^\([A-Za-z_]*\)=.* # \(.*\)/\1 \2/p' "$@" | while read -r name comment; do
        printf '  --%-24s %s%s\n' "${name//_/-}" "$comment" "${!name:+ [${!name}]}"
    done
}
