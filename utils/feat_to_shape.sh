#!/usr/bin/env bash
# ESPnet1's name for a table of `<utterance> <frames>,<dimension>`.
. "$(dirname "$0")/thin.sh"
help_message="usage: $0 FEATS_SCP OUT_FILE [LOG_DIR]"

# shellcheck disable=SC2034
nj=4 cmd=run.pl verbose=0 filetype='' preprocess_conf=''
. "$(dirname "$0")/parse_options.sh"
[ $# -eq 2 ] || [ $# -eq 3 ] || usage
only filetype '' mat
only preprocess_conf ''

exec "$(dirname "$0")/feat-to-shape.py" "scp:$1" "$2"
