# shellcheck shell=bash
# Written by asrkit adopt. The path.sh that was here is in before_asrkit/.

# The asrkit on the PATH, or else the one that wrote this.
command -v asrkit >/dev/null || PATH=/path/to/bin:$PATH
installed_utils=$(asrkit --utils) || return 1

# .asrkit/ stands in for the checkouts of ESPnet1 and Kaldi. Its link follows when asrkit is moved.
recipe_dir=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
export MAIN_ROOT=$recipe_dir/.asrkit KALDI_ROOT=$recipe_dir/.asrkit/tools/kaldi
[ "$MAIN_ROOT/utils" -ef "$installed_utils" ] || ln -sfn "$installed_utils" "$MAIN_ROOT/utils"

# First ESPnet1's commands, and the Python that has asrkit. The scripts come last, so that a real
# Kaldi, sclite or sph2pipe keeps its name.
PATH=$installed_utils/python/espnet/bin:$(dirname "$(realpath "$(command -v asrkit)")"):$PATH
export PATH=$PATH:$recipe_dir/utils:$installed_utils
export PYTHONPATH=$installed_utils/python${PYTHONPATH:+:$PYTHONPATH}

# OMP_NUM_THREADS is not set: training uses the cores, and run.pl shares them among its jobs.
export LC_ALL=C PYTHONIOENCODING=UTF-8
