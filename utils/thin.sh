# shellcheck shell=bash
# What the scripts with Kaldi's and ESPnet1's names share. Each sets help_message to its usage.

if ! command -v asrkit >/dev/null && [ -f path.sh ]; then
    # shellcheck source=/dev/null
    . ./path.sh
fi
set -euo pipefail
export ASRKIT_UNGUARDED=true # as in Kaldi, whatever is at an output's path is replaced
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

# carry_extra_files NAMES KEYS OUT_DIR DATA_DIR...: write into OUT_DIR the directories' lines of each
# of these files, for the ids in its table KEYS. asrkit data has done so for the tables that it knows.
carry_extra_files() {
    local name out=$3 directory sources
    for name in $1; do
        sources=()
        for directory in "${@:4}"; do
            if [ -f "$directory/$name" ]; then sources+=("$directory/$name"); fi
        done
        if [[ $name =~ ^(utt2num_frames|(utt|spk|reco)2[a-z]+)$ ]] || [ ${#sources[@]} -eq 0 ]; then
            continue
        elif [ ${#sources[@]} -lt $(($# - 3)) ]; then
            echo "warning: $name is left out, because some directories have none" >&2
            continue
        fi
        "$(dirname "${BASH_SOURCE[0]}")/filter_scp.pl" -- "$out/$2" "${sources[@]}" |
            LC_ALL=C sort -u -k 1,1 >"$out/.$name.partial"
        if [ -f "$out/$name" ] && ! cmp -s "$out/$name" "$out/.$name.partial"; then
            mkdir -p "$out/.backup"
            mv -- "$out/$name" "$(mktemp "$out/.backup/$name.XXXX")"
        fi
        mv -- "$out/.$name.partial" "$out/$name"
    done
}

# show_sums RESULT_FILE...: the heading and the Sum/Avg line of each, if there were references.
show_sums() {
    local file
    for file in "$@"; do
        if [ -f "$file" ]; then echo "$file" && grep -a -m 2 -e SPKR -e Sum/Avg -- "$file"; fi
    done
}
