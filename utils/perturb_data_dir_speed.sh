#!/usr/bin/env bash
# Kaldi's name for asrkit data copy --speed. It does not need sox.
. "$(dirname "$0")/thin.sh"
help_message="usage: $0 [--include-spk-prefix true] FACTOR DATA_DIR OUT_DIR"

include_spk_prefix=true
. "$(dirname "$0")/parse_options.sh"
[ $# -eq 3 ] || usage

options=(--speed "$1" --prefix "sp$1-")
$include_spk_prefix || options+=(--spk-prefix=)
exec asrkit data copy "${options[@]}" -- "$2" "$3"
