# shellcheck shell=bash
# How a stage calls the parts of a recipe that are Python. Their side is asrkit/recipes/recipe.py.

# in_python ACTION [WORD...]: `asrkit recipe`, given the variables and the functions of this shell.
# It trains and decodes by calling those functions, so it follows any that run.sh has redefined.
in_python() { { declare -f && printf '\0' && list_variables; } | asrkit recipe -- "$@"; }

# from_python COMMAND [WORD...]: such a call, in a new shell that reads the variables back.
from_python() {
    local _name
    while IFS= read -rd '' _name; do IFS= read -rd '' "${_name?}"; done
    set -euo pipefail
    "$@"
}

variable_names() { compgen -v -X '![[:lower:]]*' && echo N; }

# A name and a value, each ended by a NUL, for every variable and every element of an array.
list_variables() (
    set +u
    for _name in $(variable_names); do
        _elements="${_name}[@]"
        for _value in "${!_elements}"; do printf '%s\0%s\0' "$_name" "$_value"; done
    done
)
