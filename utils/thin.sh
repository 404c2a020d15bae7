# shellcheck shell=bash
# What the scripts with Kaldi's and ESPnet1's names share. Each sets help_message to its usage.

if ! command -v asrkit >/dev/null && [ -f path.sh ]; then
    # shellcheck source=/dev/null
    . ./path.sh
fi
set -euo pipefail
help_message=

refuse() {
    printf '%s: error: %s\n' "${0##*/}" "$1" >&2
    exit 1
}

usage() {
    printf '%b\n' "$help_message" >&2
    exit 1
}

# only NAME VALUE...: refuse an option that is set to anything else.
only() {
    local name=$1 value
    for value in "${@:2}"; do
        if [ "${!name}" = "$value" ]; then return; fi
    done
    refuse "--${name//_/-} ${!name} is not supported"
}

# only_known_tables NAMES: refuse extra files that asrkit data does not carry along by itself.
only_known_tables() {
    local name
    for name in $1; do
        [[ $name =~ ^(utt2num_frames|(utt|spk|reco)2[a-z]+)$ ]] ||
            refuse "the extra file '$name' is not supported, unlike those named as utt2lang is"
    done
}
