# shellcheck shell=bash
# shellcheck source=../../../tools/activate.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../../tools/activate.sh"

export LC_ALL=C PYTHONIOENCODING=UTF-8
