# shellcheck shell=bash
# Stages -1 and 0. The corpus is by Zhang et al. 2021 (openslr.org/101), under CC BY 4.0.

datadir=downloads # holds speechocean762/, or gets it; $ASRKIT_CORPORA is searched next
data_url=https://www.openslr.org/resources/101/speechocean762.tar.gz # the corpus, if neither has it
data_checksum= # what that download must match, as in md5:DIGITS

fetch_and_prepare_speechocean762() {
    local corpus
    corpus=$(corpus_folder "$datadir" speechocean762)
    if in_stage -1 "download"; then
        asrkit download --checksum "$data_checksum" "$data_url" "$corpus"
    fi
    if in_stage 0 "data directories"; then
        made_by -1 "$corpus"
        python3 local/prepare_data.py "$corpus" data
    fi
}
