#!/usr/bin/env bash
# Kaldi's name for asrkit data subset --max-repeats.
. "$(dirname "$0")/../thin.sh"
help_message="usage: $0 MAX_REPEATS DATA_DIR OUT_DIR"
[ $# -eq 3 ] || usage

exec asrkit data subset --max-repeats "$1" -- "$2" "$3"
