#!/usr/bin/env bash
# Kaldi's name for asrkit data measure: each utterance's frames of features.
. "$(dirname "$0")/../thin.sh"
help_message="usage: $0 DATA_DIR"

# shellcheck disable=SC2034 # accepted, and without effect
nj=4 cmd=run.pl
. "$(dirname "$0")/../parse_options.sh"
[ $# -eq 1 ] || usage

exec asrkit data measure --table utt2num_frames -- "$1"
