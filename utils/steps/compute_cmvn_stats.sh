#!/usr/bin/env bash
# Kaldi's name for asrkit data measure: each speaker's mean and variance statistics.
. "$(dirname "$(realpath "$0")")/../thin.sh"
help_message="usage: $0 DATA_DIR [LOG_DIR [CMVN_DIR]]"
[ $# -ge 1 ] && [ $# -le 3 ] && [[ $1 != --* ]] || usage

exec asrkit data measure --table cmvn.scp --ark "${3:-$1/data}/cmvn_$(basename "$1").ark" -- "$1"
