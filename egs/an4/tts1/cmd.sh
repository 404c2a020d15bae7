# shellcheck shell=bash
# The launchers of feature, training and decoding jobs. Any program with the command line of
# Kaldi's run.pl can stand here, with its options.
cmd_backend=local

case $cmd_backend in
    local) export train_cmd=run.pl cuda_cmd=run.pl decode_cmd=run.pl ;;
    *) echo "cmd.sh: unknown cmd_backend '$cmd_backend'" >&2 && return 1 ;;
esac
