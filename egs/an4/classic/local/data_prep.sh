#!/usr/bin/env bash
# Write one part of AN4 as a Kaldi data directory: data_prep.sh AN4 train|test DATA_DIR
set -euo pipefail
corpus=$(cd "$1" && pwd) part=$2 dir=$3
mkdir -p "$dir"

# AN4's ids are <utterance>-<speaker>-<b>, and Kaldi wants the speaker first.
while read -r stem; do
    IFS=- read -r utterance speaker channel <<<"${stem##*/}"
    for audio in "$corpus/wav/$stem".{flac,sph,wav}; do
        if [ -f "$audio" ]; then break; fi
    done
    printf '%s %s\n' "$speaker-$utterance-$channel" "$audio"
done <"$corpus/etc/an4_$part.fileids" | sort >"$dir/wav.scp"
sed -E 's|</?s>||g; s|^ *(.*[^ ])? *\((.*)-(.*)-(.*)\) *$|\3-\2-\4 \1|' \
    "$corpus/etc/an4_$part.transcription" | sort >"$dir/text"
sed -E 's|^(([^-]*)-[^ ]*) .*|\1 \2|' "$dir/wav.scp" >"$dir/utt2spk"
utils/utt2spk_to_spk2utt.pl "$dir/utt2spk" >"$dir/spk2utt"
utils/validate_data_dir.sh --no-feats "$dir"
