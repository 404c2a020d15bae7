#!/usr/bin/env bash
# ESPnet1's name for asrkit data subset --utt-list.
. "$(dirname "$0")/thin.sh"
help_message="usage: $0 DATA_DIR UTTERANCE_LIST OUT_DIR"
[ $# -eq 3 ] || usage

exec asrkit data subset --utt-list="$2" -- "$1" "$3"
