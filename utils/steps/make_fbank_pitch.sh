#!/usr/bin/env bash
# Kaldi's name for asrkit fbank --pitch true. It takes the options of make_fbank.sh, and also
# --pitch-config and --pitch-postprocess-config.
options=(--pitch true)
if [ -f conf/pitch.conf ]; then options+=(--pitch-config conf/pitch.conf); fi
exec bash "$(dirname "$(realpath "$0")")/make_fbank.sh" "${options[@]}" "$@"
