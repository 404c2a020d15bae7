#!/usr/bin/env bash
# Kaldi's name for asrkit data subset.
. "$(dirname "$0")/thin.sh"
help_message="usage: $0 [--first|--last|--shortest|--speakers|--per-spk] DATA_DIR COUNT OUT_DIR
       $0 --utt-list|--spk-list FILE DATA_DIR OUT_DIR"

options=(--pick spread)
case ${1:-} in
    --utt-list | --spk-list)
        [ $# -eq 4 ] || usage
        exec asrkit data subset "$1=$2" -- "$3" "$4"
        ;;
    --first | --last | --shortest | --speakers) options=(--pick "${1#--}") && shift ;;
    --per-spk) options+=(--per-speaker true) && shift ;;
esac
[ $# -eq 3 ] && [[ $1 != --* ]] || usage

exec asrkit data subset "${options[@]}" --count "$2" -- "$1" "$3"
