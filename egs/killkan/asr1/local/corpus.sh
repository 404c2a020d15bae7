# shellcheck shell=bash disable=SC2154
# Stages -1 and 0. Killkan is by Taguchi, Saransig, Velásquez and Chiang 2024, under CC BY 4.0.

transcribed=10min # how much of the training speech has its transcripts: 10min, 1h or all
dev=chapter       # the dev set: chapter for chapter 18, or tenth for a tenth of the transcribed speech
datadir=downloads # holds killkan/, or gets it; $ASRKIT_CORPORA is searched next
data_url=https://github.com/ctaguchi/killkan/archive/55ddc6743fdb7f0569a7fcdd65176fb1a3a9751f.tar.gz # the corpus, if neither has it
data_checksum= # what that download must match, as in sha256:DIGITS

fetch_and_prepare_killkan() {
    local corpus lists=data/local/$amount
    corpus=$(corpus_folder "$datadir" killkan)
    if in_stage -1 "download"; then
        asrkit download --checksum "$data_checksum" "$data_url" "$corpus"
    fi
    if in_stage 0 "data directories"; then
        made_by -1 "$corpus"
        python3 local/list_clips.py "$corpus" "$transcribed" "$dev" "$lists"
        import "$lists/test.csv" test
        import "$lists/dev.csv" "$train_dev" --apart-from data/test
        import "$lists/train.csv" "$train_set" --apart-from "data/$train_dev" data/test
        if [ "$transcribed" != all ]; then
            import "$lists/unlabeled.csv" "unlabeled_$amount" --apart-from "data/$train_dev" data/test
        fi
    fi
}

# import LIST SET [OPTION...]
import() { asrkit data import "$1" "data/$2" --normalize punctuation,lower "${@:3}"; }
