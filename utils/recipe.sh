# shellcheck shell=bash disable=SC2154
# What every recipe needs around its stages. It is sourced from the recipe's directory.

. utils/in_python.sh

export ASRKIT_CALLED_FROM=${called_from:-}
# shellcheck disable=SC2034 # Python tells from the words which options were given
recipe_words=("$@") running_stage=''

fail() {
    printf 'run.sh: error: %s\n' "$1" >&2
    exit 1
}

# start_recipe "$@": call it once the options are parsed.
start_recipe() {
    set -euo pipefail
    [ $# -eq 0 ] || fail "unexpected argument '$1'. See --help."
    require_values '-?[0-9]+' "a whole number" stage stop_stage
    note_what_was_asked
    if ${allow_stale:-false}; then export ASRKIT_ALLOW_STALE=true; fi
    if ${overwrite:-false}; then export ASRKIT_OVERWRITE=true; fi
    if [ -n "${keep:-}" ]; then require_something_to_keep; fi
    if [ -n "${ASRKIT_OWN_VENV:-}" ]; then
        "$MAIN_ROOT/tools/install.sh"
    fi
    if [ -n "${training_words+set}" ]; then sort_training_flags; fi
    if [ -n "${ngpu+set}" ]; then choose_gpus; fi
    if [ -n "${pretrained:-}" ]; then take_pretrained; fi
}

# require_values PATTERN DESCRIPTION VARIABLE...
require_values() {
    local name pattern="^($1)\$"
    for name in "${@:3}"; do
        [[ ${!name} =~ $pattern ]] || fail "--${name//_/-} takes $2, not '${!name}'"
    done
}

# A copy of each variable, before run.sh or a stage changes it.
note_what_was_asked() {
    local name
    for name in $(variable_names); do printf -v "asked_$name" %s "${!name:-}"; done
}

require_something_to_keep() {
    [ -n "${pretrained:-}" ] || fail "--keep needs --pretrained: a new model knows nothing that it could keep"
    [[ $stage -gt 1 || -e $(from_caller "$keep") ]] || fail "--keep '$keep': there is no such file or folder"
}

trains_here() { [[ ${cuda_cmd:-} =~ (^|/)run\.pl( |$) ]]; }

# Only where jobs run on this machine does it say what GPUs they will have.
choose_gpus() {
    local is_local=false
    if trains_here; then is_local=true; fi
    if [ -z "$ngpu" ] && $is_local && command -v nvidia-smi >/dev/null; then
        ngpu=$(asrkit recipe gpus)
    fi
    : "${ngpu:=0}"
    if $is_local; then : "${decode_ngpu:=$ngpu}"; else : "${decode_ngpu:=0}"; fi
    require_values '[0-9]+' "a whole number" ngpu decode_ngpu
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
    local model answer
    model=$(as_called "$pretrained")
    if [ "$stage" -le 4 ]; then
        answer=$(asrkit recipe -- pretrained "$model" ${language:+"$language"})
    else
        answer=$(asrkit recipe -- pretrained "$model" 2>/dev/null || true)
    fi
    has_own_tokens=${answer:-false} reachable_model=${answer:+$model}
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

# lock_stage NUMBER, while descriptor 87 is open. Later stages may run side by side, for other
# experiments, so there each command locks only what it makes. macOS has no flock(1).
lock_stage() {
    local name=${train_set:-}
    mkdir -p exp
    exec 87>"exp/.stage$1.${name//\//_}.lock"
    case $(python3 -ISc 'from fcntl import *; flock(87, LOCK_EX | LOCK_NB)' 2>&1) in
    *BlockingIOError*) fail "another run is in stage $1 here. Wait for it, or stop it." ;;
    ?*) echo "warning: stages cannot be locked here, so start no other run" >&2 ;;
    esac
}

# The stage has succeeded, so its options are recorded for a later start to be checked against.
# `in_stage` is called as a condition, where `set -e` does not hold.
leave_stage() {
    if [[ $running_stage == 0 && -n ${train_set:-} || $running_stage == [123] && -n ${recorded_set:-} ]]; then
        in_python finished "$running_stage" || exit
    fi
    running_stage=''
    unset ASRKIT_STAGE
    exec 87>&-
}

# made_from OUTPUT INPUT...: record it for a file that no command of asrkit's has made.
made_from() { asrkit recipe -- record "$@"; }

# made_by STAGE FILE...: stop unless that stage has made these files.
made_by() {
    local maker=$1 file
    shift
    for file; do
        [ -e "$file" ] || fail "$file is missing. Stage $maker makes it: ./run.sh --stage $maker"
    done
}

# add_to_transcripts DATA_DIR PREFIX TRANSCRIBED_DIR OUT_DIR: the prefix keeps their ids apart.
add_to_transcripts() {
    asrkit data copy --prefix "$2" "$1" "$1/renamed"
    asrkit data combine "$4" "$3" "$1/renamed"
}

# as_called PATH: the recipe's own if it has one, and otherwise from where run.sh was called.
as_called() {
    if [ -e "$1" ]; then printf '%s\n' "$1"; else from_caller "$1"; fi
}

# from_caller PATH: the other way round, for what a recipe imports. `.` and `data` are the user's.
from_caller() {
    local from=${called_from:-}
    local path=${from%/}/$1
    [[ -n $from && $1 == [^/]* && -e $path ]] || path=$1
    printf '%s\n' "$path"
}

# corpus_folder DIRECTORY NAME: in that directory, unless only $ASRKIT_CORPORA has it.
corpus_folder() {
    local own elsewhere
    own=$(as_called "$1")/$2 elsewhere=$(as_called "${ASRKIT_CORPORA:-$1}")/$2
    if [ ! -d "$own" ] && [ -d "$elsewhere" ]; then own=$elsewhere; fi
    printf '%s\n' "$own"
}

# describe_variables FILE...: list as flags the top-level variables that have a comment.
describe_variables() {
    local name comment
    sed -n 's/^\([A-Za-z_]*\)=.* # \(.*\)/\1 \2/p' "$@" | while read -r name comment; do
        printf '  --%-24s %s%s\n' "${name//_/-}" "$comment" "${!name:+ [${!name}]}"
    done
}
