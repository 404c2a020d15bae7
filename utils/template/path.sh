# shellcheck shell=bash
# The asrkit on the PATH, or else the one that wrote this recipe.
command -v asrkit >/dev/null || PATH=/path/to/bin:$PATH
installed_utils=$(asrkit --utils) || return 1

# The stages come with asrkit, so the link follows when either is moved.
own_utils=$(dirname "${BASH_SOURCE[0]}")/utils
[ "$own_utils" -ef "$installed_utils" ] || ln -sfn "$installed_utils" "$own_utils"

# First the Python that has asrkit. The scripts come last, so that a real Kaldi keeps its names.
PATH=$(dirname "$(command -v asrkit)"):$PATH:$installed_utils

export LC_ALL=C PYTHONIOENCODING=UTF-8
