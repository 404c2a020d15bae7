#!/usr/bin/env bash
# Install asrkit into .venv, with the extras named: tools/install.sh [test] [lint] [tensorboard]
# It returns at once when there is nothing to do. PYTHON chooses the interpreter.
set -euo pipefail
cd "$(dirname "$0")/.."

version=$( (pwd && cat pyproject.toml tools/constraints.txt) | cksum)
up_to_date=true
for part in core "$@"; do
    [ "$(cat ".venv/installed.$part" 2>/dev/null)" = "$version" ] || up_to_date=false
done
if $up_to_date; then
    exit 0
fi

python=${PYTHON:-python3}
if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
    echo "tools/install.sh: error: '$python' is not Python 3.10 or newer. Name one in PYTHON." >&2
    exit 1
fi
echo "Installing asrkit into $PWD/.venv. This happens once, and takes a few minutes."
.venv/bin/python -m pip --version >/dev/null 2>&1 || "$python" -m venv .venv
extras=$(IFS=, && echo "$*")
.venv/bin/python -m pip install --quiet --constraint tools/constraints.txt --editable ".${extras:+[$extras]}"
.venv/bin/python tools/relocate_scripts.py
# pip compiles all but an editable package, and many containers forbid Python to do it later.
.venv/bin/python -m compileall -q asrkit
for part in core "$@"; do
    echo "$version" >".venv/installed.$part"
done
