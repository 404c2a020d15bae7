#!/usr/bin/env bash
# Set up .venv if need be, and run the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
tools/install.sh test
unset PYTHONDONTWRITEBYTECODE # or each of the many processes compiles the tests again
PATH=$PWD/.venv/bin:$PATH exec python -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal "$@"
