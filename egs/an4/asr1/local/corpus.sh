# shellcheck shell=bash
# Stages -1 and 0 of every AN4 recipe.

commit=b567d132f43304e70a2b2eca6077f22255311812
datadir=downloads # holds an4/, or gets it; $ASRKIT_CORPORA is searched next
data_url=https://github.com/cmusphinx/an4/archive/$commit.tar.gz # the corpus, if neither has it

# The checksum is of that commit's files, since GitHub does not keep an archive's bytes the same.
pinned_url=$data_url
pinned_checksum=content:8b0b944302bdb16cd2bb7a270ba951f6851ebf772b6752420fbce95b667bda6b

# fetch_and_prepare_an4 SPLIT: full, semi, cycle or unpaired, as prepare_data.py describes.
fetch_and_prepare_an4() {
    local corpus checksum=''
    corpus=$(corpus_folder "$datadir" an4)
    if in_stage -1 "download"; then
        if [ "$data_url" = "$pinned_url" ]; then checksum=$pinned_checksum; fi
        asrkit download --checksum "$checksum" "$data_url" "$corpus"
    fi
    if in_stage 0 "data directories"; then
        made_by -1 "$corpus"
        python3 ../asr1/local/prepare_data.py "$corpus" data "$1"
    fi
}
