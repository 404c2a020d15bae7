#!/usr/bin/env bash
# Kaldi's name for asrkit data validate. Like Kaldi's, it looks only at the tables.
. "$(dirname "$0")/thin.sh"
help_message="usage: $0 [--no-feats] [--no-text] [--no-wav] [--no-spk-sort] [--non-print] DATA_DIR"

feats=feats.scp text=text wav=wav.scp
while [[ ${1:-} == --* ]]; do
    case $1 in
        --no-feats) feats= ;;
        --no-text) text= ;;
        --no-wav) wav= ;;
        --no-spk-sort | --non-print) ;; # neither is checked
        *) usage ;;
    esac
    shift
done
[ $# -eq 1 ] || usage

exec asrkit data validate --read-audio false --read-features false --require="$feats,$text,$wav" \
    -- "$1"
