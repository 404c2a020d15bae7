#!/usr/bin/env bash
# ESPnet1's name for asrkit gather without case and punctuation. With --case tc, the words are first
# scored with both, as Moses's detokenizer.perl writes them, into result.wrd.tc.txt.
. "$(dirname "$0")/thin.sh"
help_message="usage: $0 [--case lc.rm|lc|tc] [--nlsyms FILE] DECODE_DIR DICT"

case=lc.rm
nlsyms=
# shellcheck disable=SC2034 # the results hold their tokens and their text, and words are always scored
wer=false bpe='' bpemodel='' remove_blank=true filter=''
. "$(dirname "$0")/parse_options.sh"
[ $# -eq 2 ] || usage
only case lc.rm lc tc
only filter ''

if [ "$case" = tc ]; then
    asrkit gather --nlsyms "$nlsyms" -- "$1"
    for side in ref hyp; do
        detokenizer.perl -l en -q <"$1/$side.wrd.trn" >"$1/$side.wrd.trn.detok"
    done
    sclite -s -r "$1/ref.wrd.trn.detok" trn -h "$1/hyp.wrd.trn.detok" trn -i rm -o all stdout \
        >"$1/result.wrd.tc.txt"
    show_sums "$1/result.wrd.tc.txt"
fi
asrkit gather --nlsyms "$nlsyms" --ignore-punctuation true -- "$1"
show_sums "$1/result.txt"
if $wer; then show_sums "$1/result.wrd.txt"; fi
