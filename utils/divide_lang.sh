#!/usr/bin/env bash
# ESPnet1's copies of a translated set, one for each language: data/SET.LANG gets the texts
# data/SET/text.CASE.LANG as text.CASE, and the one without case and punctuation also as text.
. "$(dirname "$0")/thin.sh"
help_message="usage: $0 SET 'LANG...'"
[ $# -eq 2 ] || usage

for lang in $2; do
    asrkit data copy -- "data/$1" "data/$1.$lang"
    cp -- "data/$1/text.lc.rm.$lang" "data/$1.$lang/text"
    for case in tc lc lc.rm; do cp -- "data/$1/text.$case.$lang" "data/$1.$lang/text.$case"; done
    "$(dirname "$0")/fix_data_dir.sh" --utt-extra-files "text.tc text.lc text.lc.rm" "data/$1.$lang"
done
