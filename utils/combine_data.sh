#!/usr/bin/env bash
# Kaldi's name for asrkit data combine.
. "$(dirname "$0")/thin.sh"
help_message="usage: $0 [--extra-files 'NAME...'] OUT_DIR DATA_DIR..."

extra_files=
# shellcheck disable=SC2034 # what is consistent needs no fixing
skip_fix=false
. "$(dirname "$0")/parse_options.sh"
[ $# -ge 2 ] || usage

asrkit data combine -- "$@"
carry_extra_files "$extra_files" utt2spk "$@"
