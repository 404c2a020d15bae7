# shellcheck shell=bash disable=SC2154
# What every recipe needs around its stages. It is sourced from the recipe's directory.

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
    if [ -n "${ASRKIT_OWN_VENV:-}" ]; then
        "$MAIN_ROOT/tools/install.sh"
    fi
}

# in_stage NUMBER TITLE: succeeds, and says so, if that stage is to run.
in_stage() {
    [ "$stage" -le "$1" ] && [ "$1" -le "$stop_stage" ] || return 1
    echo "$1" >"${ASRKIT_STAGE_FILE:-/dev/null}" # where recipe.sbatch goes on when it is requeued
    printf '\n== stage %s: %s (at %d:%02d)\n' "$1" "$2" $((SECONDS / 60)) $((SECONDS % 60))
}

# made_by STAGE FILE...: stop unless that stage has made these files.
made_by() {
    local maker=$1 file
    shift
    for file; do
        [ -e "$file" ] || fail "$file is missing. Stage $maker makes it: ./run.sh --stage $maker"
    done
}

# A relative path is the recipe's own if it has one, and otherwise from where run.sh was called.
as_called() {
    if [[ -n $1 && $1 != /* && ! -e $1 && -e ${called_from:-.}/$1 ]]; then
        printf '%s\n' "${called_from:-.}/$1"
    else
        printf '%s\n' "$1"
    fi
}

# describe_variables FILE...: list as flags the top-level variables that have a comment.
describe_variables() {
    local name comment
    sed -n 's/^\([A-Za-z_]*\)=.* # \(.*\)/\1 \2/p' "$@" | while read -r name comment; do
        printf '  --%-24s %s%s\n' "${name//_/-}" "$comment" "${!name:+ [${!name}]}"
    done
}
