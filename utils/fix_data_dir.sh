#!/usr/bin/env bash
# Kaldi's name for asrkit data fix. Like Kaldi's, it looks only at the tables.
. "$(dirname "$0")/thin.sh"
help_message="usage: $0 DATA_DIR"

utt_extra_files=
spk_extra_files=
. "$(dirname "$0")/parse_options.sh"
[ $# -eq 1 ] || usage
only_known_tables "$utt_extra_files $spk_extra_files"

exec asrkit data fix --read-audio false --read-features false -- "$1"
