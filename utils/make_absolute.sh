#!/usr/bin/env bash
# Kaldi's name for the absolute path of a file or directory that exists.
. "$(dirname "$0")/thin.sh"
help_message="usage: $0 PATH"
[ $# -eq 1 ] || usage
[ -e "$1" ] || refuse "'$1' does not exist"

if [ -d "$1" ]; then cd -- "$1" && pwd; else echo "$(cd -- "$(dirname -- "$1")" && pwd)/${1##*/}"; fi
