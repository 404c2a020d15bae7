#!/usr/bin/env bash
# Check style, types, import layers and shell scripts.
set -euo pipefail
cd "$(dirname "$0")/.."
tools/install.sh lint test
PATH=$PWD/.venv/bin:$PATH
ruff check
ruff format --check
mypy
for script in egs/*/*/local/*.py; do # one at a time, since recipes share their names
    mypy "$script"
done
lint-imports
git ls-files -z '*.sh' '*.sbatch' .ci/run utils/compute-cmvn-stats |
    xargs -0 shellcheck --external-sources --source-path=SCRIPTDIR
