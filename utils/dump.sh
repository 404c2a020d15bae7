#!/usr/bin/env bash
# ESPnet1's name for asrkit dump.
. "$(dirname "$0")/thin.sh"
help_message="usage: $0 [--nj 1] [--cmd run.pl] [--do-delta false] [--compress true]
       FEATS_SCP CMVN_ARK LOG_DIR DUMP_DIR"

nj=1
cmd=run.pl
do_delta=false
compress=true
verbose=0
# shellcheck disable=SC2034
filetype=mat write_utt2num_frames=true
. "$(dirname "$0")/parse_options.sh"
[ $# -eq 4 ] || usage
only filetype mat

exec asrkit dump --nj "$nj" --cmd "$cmd" --do-delta "$do_delta" --compress "$compress" \
    --verbose "$verbose" --log-dir "$3" -- "$1" "$2" "$4"
