#!/usr/bin/env bash
# ESPnet1's name for asrkit gather. It counts errors as sclite does, and does not need it.
. "$(dirname "$0")/thin.sh"
help_message="usage: $0 [--nlsyms FILE] DECODE_DIR DICT"

nlsyms=
# shellcheck disable=SC2034 # the results hold their tokens and their text, and words are always scored
wer=false bpe='' bpemodel='' remove_blank=true filter='' num_spkrs=1
. "$(dirname "$0")/parse_options.sh"
[ $# -eq 2 ] || usage
only filter ''
only num_spkrs 1

asrkit gather --nlsyms "$nlsyms" -- "$1"
show_sums "$1/result.txt"
if $wer; then show_sums "$1/result.wrd.txt"; fi
