#!/usr/bin/env bash
# ESPnet1's name for asrkit data subset by length. A length equal to a limit is left out.
. "$(dirname "$0")/thin.sh"
help_message="usage: $0 [--minframes 10] [--maxframes 2000] [--minchars 0] [--maxchars 200]
       [--nlsyms FILE] [--trans-type char|phn] [--no-feat false] DATA_DIR OUT_DIR"

minframes=10
maxframes=2000
minchars=0
maxchars=200
nlsyms=
trans_type=char
no_feat=false
. "$(dirname "$0")/parse_options.sh"
[ $# -eq 2 ] || usage
only trans_type char phn
for name in minframes maxframes minchars maxchars; do
    [[ ${!name} =~ ^-?(0|[1-9][0-9]*)$ ]] || refuse "--$name takes a whole number, not '${!name}'"
done

options=(--min-tokens $((minchars + 1)) --max-tokens $((maxchars - 1)) --nlsyms "$nlsyms")
if [ "$trans_type" = phn ]; then options+=(--units word); fi
$no_feat || options+=(--min-frames $((minframes + 1)) --max-frames $((maxframes - 1)))
exec asrkit data subset "${options[@]}" -- "$1" "$2"
