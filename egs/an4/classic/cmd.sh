# shellcheck shell=bash
# The launchers of feature, training and decoding jobs.
export train_cmd=run.pl cuda_cmd=run.pl decode_cmd=run.pl
