# shellcheck shell=bash
# How a stage calls the parts of a recipe that are Python. Their side is asrkit/recipes/recipe.py.

# in_python ACTION [WORD...]: `asrkit recipe`, given the variables and the functions of this shell.
# It trains and decodes by calling those functions, so it follows any that run.sh has redefined.
in_python() { { list_definitions && printf '\0' && list_variables; } | asrkit recipe -- "$@"; }

# from_python [NAME=VALUE...] COMMAND [WORD...]: such a call, in a new shell with those definitions.
from_python() {
    set -euo pipefail
    while [[ $1 == *=* ]]; do
        local "$1"
        shift
    done
    "$@"
}

# What a new shell would lack. It has the exported variables, and bash's own.
list_definitions() {
    # shellcheck disable=SC2046 # a list of names
    declare -p $(compgen -v -X 'BASH*' | grep -vxF -e FUNCNAME -f <(bash -c 'compgen -v'))
    declare -f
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
