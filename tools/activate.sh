# shellcheck shell=bash
# Source this to put asrkit and its utilities on the PATH. An asrkit that is installed in the
# active environment is used as it is; otherwise it is the one in .venv, which run.sh builds.

MAIN_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
if ! asrkit --version >/dev/null 2>&1; then
    PATH=$MAIN_ROOT/.venv/bin:$PATH
    export ASRKIT_OWN_VENV=true
fi
# Last, so that a real Kaldi keeps its names.
export MAIN_ROOT PATH=$PATH:$MAIN_ROOT/utils
