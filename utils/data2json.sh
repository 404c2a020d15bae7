#!/usr/bin/env bash
# ESPnet1's name for asrkit data2json.
. "$(dirname "$0")/thin.sh"
help_message="usage: $0 --feat FEATS_SCP [--bpecode MODEL] [--nlsyms FILE] [--trans-type char|phn]
       [--text FILE] [--lang NAME] [--category NAME] [--out FILE] DATA_DIR DICT"

feat=
bpecode=
nlsyms=
trans_type=char
text=
lang=
category=
out=
verbose=0
# shellcheck disable=SC2034
nj=1 cmd=run.pl allow_one_column=false oov='<unk>' filetype='' preprocess_conf='' multilingual=false
. "$(dirname "$0")/parse_options.sh"
[ $# -eq 2 ] || usage
only oov '<unk>'
only filetype '' mat
only trans_type char phn
only preprocess_conf ''
only multilingual false

units=char
if [ "$trans_type" = phn ]; then units=word; fi
if [ -n "$bpecode" ]; then units=bpe; fi
command=(asrkit data2json --feat "$feat" --units "$units" --bpemodel "$bpecode" --nlsyms "$nlsyms"
    --text "$text" --lang "$lang" --category "$category" --verbose "$verbose" -- "$1" "$2")
if [ -n "$out" ]; then exec "${command[@]}" "$out"; fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"${command[@]}" "$scratch/data.json"
cat "$scratch/data.json"
