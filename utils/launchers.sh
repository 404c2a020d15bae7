# shellcheck shell=bash disable=SC2154
# A recipe's cmd.sh sources this. From cmd_backend it sets the launchers of feature jobs
# (train_cmd), training (cuda_cmd) and decoding (decode_cmd). They go by their paths, since
# Kaldi's of the same names may come first on the PATH.

# launcher_with_config NAME: with the recipe's own config, or else one that asks nothing of the site.
launcher_with_config() {
    local config=conf/$1.conf
    if [ ! -e "$config" ]; then config=utils/cluster/$1.conf; fi
    echo "utils/$1.pl --config $config"
}

case ${ASRKIT_CMD_BACKEND:-$cmd_backend} in
    local) train_cmd=utils/run.pl cuda_cmd=$train_cmd ;;
    slurm) train_cmd=$(launcher_with_config slurm) cuda_cmd="$train_cmd --requeue 300" ;;
    sge) train_cmd=$(launcher_with_config queue) cuda_cmd=$train_cmd ;;
    *)
        echo "cmd.sh: the backend is local, slurm or sge, not '${ASRKIT_CMD_BACKEND:-$cmd_backend}'" >&2
        return 1
        ;;
esac
export train_cmd cuda_cmd decode_cmd=$train_cmd
