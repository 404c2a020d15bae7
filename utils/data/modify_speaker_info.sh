#!/usr/bin/env bash
# Kaldi's name for asrkit data copy, with each speaker divided into several.
. "$(dirname "$0")/../thin.sh"
help_message="usage: $0 [--utts-per-spk-max N] [--seconds-per-spk-max SECONDS] DATA_DIR OUT_DIR"

utts_per_spk_max=-1
seconds_per_spk_max=-1
# shellcheck disable=SC2034
respect_speaker_info=true
. "$(dirname "$0")/../parse_options.sh"
[ $# -eq 2 ] || usage
only respect_speaker_info true

options=()
[ "$utts_per_spk_max" = -1 ] || options+=(--utterances-per-speaker "$utts_per_spk_max")
[ "$seconds_per_spk_max" = -1 ] || options+=(--seconds-per-speaker "$seconds_per_spk_max")
[ ${#options[@]} -gt 0 ] || usage
exec asrkit data copy "${options[@]}" -- "$1" "$2"
