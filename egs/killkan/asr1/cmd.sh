# shellcheck shell=bash disable=SC2034
cmd_backend=local # where jobs run: local, slurm or sge

# shellcheck source=utils/launchers.sh
. utils/launchers.sh || return 1

# Ask for resources here, as in: cuda_cmd+=" --num-threads 8 --mem 4G --time 24:00:00"
