#!/usr/bin/env bash
# ESPnet1's filter of a translated set: each DATA_DIR.LANG keeps the utterances whose lengths are
# within the limits in every language.
. "$(dirname "$0")/thin.sh"
help_message="usage: $0 [--maxframes 3000] [--maxchars 400] [--utt-extra-files 'NAME...']
       [--no-feat false] DATA_DIR 'LANG...'"

maxframes=3000
maxchars=400
utt_extra_files="text.tc text.lc text.lc.rm"
no_feat=false
. "$(dirname "$0")/parse_options.sh"
[ $# -eq 2 ] || usage
read -ra langs <<<"$2"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for lang in "${langs[@]}"; do
    "$(dirname "$0")/remove_longshortdata.sh" --no-feat "$no_feat" --maxframes "$maxframes" \
        --maxchars "$maxchars" "$1.$lang" "$scratch/$lang"
done
awk -v all=${#langs[@]} '++seen[$1] == all' "$scratch"/*/utt2spk >"$scratch/in_all"
for lang in "${langs[@]}"; do
    asrkit data subset --utt-list "$scratch/in_all" -- "$scratch/$lang" "$1.$lang"
    carry_extra_files "$utt_extra_files" utt2spk "$1.$lang" "$1.$lang"
done
