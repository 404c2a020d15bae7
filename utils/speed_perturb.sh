#!/usr/bin/env bash
# ESPnet1's speed perturbation of a whole set: copies at each speed, joined, with their features.
. "$(dirname "$0")/thin.sh"
help_message="usage: $0 [--speeds '0.9 1.0 1.1'] [--cases 'CASE...' --langs 'LANG...'] [--nj 32]
       [--cmd run.pl] DATA_DIR OUT_DIR FBANK_DIR"

speeds="0.9 1.0 1.1"
cases=
langs=
nj=32
cmd=run.pl
# shellcheck disable=SC2034 # it is always written
write_utt2num_frames=true
. "$(dirname "$0")/parse_options.sh"
[ $# -eq 3 ] || usage

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
texts=
for lang in $langs; do for case in $cases; do texts+=" text.$case.$lang"; done; done
for speed in $speeds; do
    "$(dirname "$0")/perturb_data_dir_speed.sh" "$speed" "$1" "$scratch/$speed"
    for text in $texts; do sed "s/^/sp$speed-/" "$1/$text" >"$scratch/$speed/$text"; done
done
"$(dirname "$0")/combine_data.sh" --extra-files "$texts" "$2" "$scratch"/*
"$(dirname "$(realpath "$0")")/steps/make_fbank_pitch.sh" --cmd "$cmd" --nj "$nj" \
    "$2" "exp/make_fbank/$(basename "$2")" "$3"
"$(dirname "$0")/fix_data_dir.sh" --utt-extra-files "$texts" "$2"
