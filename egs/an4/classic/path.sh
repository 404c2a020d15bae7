# shellcheck shell=bash
# shellcheck source=../../../tools/activate.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../../tools/activate.sh"

# One thread suits sharded jobs. Training takes the cores that it is given.
export LC_ALL=C OMP_NUM_THREADS=1 PYTHONIOENCODING=UTF-8
