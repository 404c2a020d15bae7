#!/usr/bin/env bash
# Install the programs that the tests compare asrkit with, Kaldi and sclite, into tools/peers.
# asrkit itself never uses them. This needs micromamba, mamba or conda, but not root.
set -euo pipefail
cd "$(dirname "$0")"

if [ -x peers/bin/compute-fbank-feats ] && [ -x peers/bin/sclite ]; then
    exit 0
fi
if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "tools/install_peers.sh: error: install micromamba, mamba or conda first." >&2
    exit 1
fi
"$installer" create --yes --quiet --prefix "$PWD/peers" --override-channels --channel conda-forge \
    'kaldi=5.5.*=cpu*' sctk
