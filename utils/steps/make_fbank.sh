#!/usr/bin/env bash
# Kaldi's name for asrkit fbank.
. "$(dirname "$(realpath "$0")")/../thin.sh"
help_message="usage: $0 [--nj 4] [--cmd run.pl] [--fbank-config conf/fbank.conf] [--compress true]
       DATA_DIR [LOG_DIR [FBANK_DIR]]"

nj=4
cmd=run.pl
fbank_config=conf/fbank.conf
compress=true
pitch=false # these three are for make_fbank_pitch.sh
pitch_config=
pitch_postprocess_config=
# shellcheck disable=SC2034 # accepted, and without effect
write_utt2num_frames=true write_utt2dur=true paste_length_tolerance=2
. "$(dirname "$(realpath "$0")")/../parse_options.sh"
[ $# -ge 1 ] && [ $# -le 3 ] || usage
[ ! -e "$1/spk2warp" ] && [ ! -e "$1/utt2warp" ] || refuse "$1 asks for VTLN, which is not supported"

options=(--config "$fbank_config" --config2 "$pitch_config" --config3 "$pitch_postprocess_config")
if $pitch; then options+=(--pitch true); fi
if [ -f "$fbank_config" ] && ! grep -aq '^[^#]*num.mel.bins' <(tr -d '\0' <"$fbank_config"); then
    options+=(--num-mel-bins 23) # Kaldi's default
fi
out=${3:-$1/data}/$(basename "$1")
asrkit fbank "${options[@]}" --nj "$nj" --cmd "$cmd" --compress "$compress" \
    --log-dir "${2:-$1/log}" -- "$1" "$out"
for table in feats.scp utt2num_frames; do
    cp -- "$out/$table" "$1/.$table.partial"
    mv -- "$1/.$table.partial" "$1/$table"
done
