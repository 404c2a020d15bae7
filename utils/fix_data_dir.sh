#!/usr/bin/env bash
# Kaldi's name for asrkit data fix. Like Kaldi's, it looks only at the tables.
. "$(dirname "$0")/thin.sh"
help_message="usage: $0 [--utt-extra-files 'NAME...'] [--spk-extra-files 'NAME...'] DATA_DIR"

utt_extra_files=
spk_extra_files=
. "$(dirname "$0")/parse_options.sh"
[ $# -eq 1 ] || usage

asrkit data fix --read-audio false --read-features false -- "$1"
carry_extra_files "$utt_extra_files" utt2spk "$1" "$1"
carry_extra_files "$spk_extra_files" spk2utt "$1" "$1"
