#!/usr/bin/env bash
# Kaldi's name for asrkit data copy.
. "$(dirname "$0")/thin.sh"
help_message="usage: $0 [--utt-prefix P] [--spk-prefix P] [--utt-suffix S] [--spk-suffix S]
       DATA_DIR OUT_DIR"

utt_prefix=
spk_prefix=
utt_suffix=
spk_suffix=
# shellcheck disable=SC2034 # the source is checked as it is read
validate_opts=
. "$(dirname "$0")/parse_options.sh"
[ $# -eq 2 ] || usage

exec asrkit data copy --utt-prefix="$utt_prefix" --spk-prefix="$spk_prefix" \
    --utt-suffix="$utt_suffix" --spk-suffix="$spk_suffix" -- "$1" "$2"
