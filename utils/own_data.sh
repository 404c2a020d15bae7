# shellcheck shell=bash disable=SC2034,SC2154
# Stage 0 of the recipe that `asrkit new` writes.

language=            # the language, such as tr, for Whisper, and for the text's case and numbers
tier=                # the tiers of TextGrid or ELAN files that hold the transcripts, such as Ann,Bob
annotations=         # which of several transcripts beside a recording to take, such as en.srt
channel=-1           # the audio channel to take, from 0, where the data names none; -1 averages all
audio_track=         # of videos with several tracks, a language or a number; --language if not given
channel_column=      # the column of audio channels, if it is not found by itself; none ignores it
id_column=           # the column of utterance ids; none makes them from the files' names
split_by=auto        # what is never in two of the sets that --data is divided into: speaker, recording or utterance
split=               # the split of --data to take, if that is a folder of Parquet
dev_split=           # the split of --dev-data to take, if that is a folder of Parquet
test_split=          # the split of --test-data to take, if that is a folder of Parquet
allow_commands=false # run the shell commands that a wav.scp or Lhotse's manifests give for audio

import_and_split() {
    local source
    [ -n "$data$commands" ] ||
        fail "say where your recordings are, with --data SOURCE, or give --commands FILE. See --help."
    for source in "$data" "$dev_data" "$test_data" "$unlabeled"; do require_apart "$source"; done
    if [ -n "$data" ]; then import "$data" all --split="$split"; else speak_commands; fi
    if [ -n "$test_data" ]; then import_test_set; fi
    if [ -n "$dev_data" ]; then
        import "$dev_data" dev --split="$dev_split" --apart-from ${test_data:+data/test}
    fi
    if is_untranscribed; then label_and_split; else split_sets data/all; fi
}

# split_sets DATA_DIR [OPTION...]: into the sets that no flag gives, without the speech of the others.
split_sets() {
    asrkit data split "$1" data --by "$split_by" ${dev_data:+--dev 0} ${test_data:+--test 0} \
        --apart-from ${dev_data:+data/dev} ${test_data:+data/test} "${@:2}"
}

# With no recordings. Whole voices are then held out, as speakers would be.
speak_commands() {
    speak "$(from_caller "$commands")" data/all --normalize="$normalize" --copies "$spoken_copies" \
        --min-utterances $((25 * spoken_copies))
}

is_untranscribed() { [ -e data/all/wav.scp ] && [ ! -e data/all/text ]; }

# No test set comes of the labels: it would only show how well they were copied.
label_and_split() {
    local model
    [ -n "$pretrained" ] ||
        fail "'$data' has no transcripts. Give a model to adapt, such as --pretrained openai/whisper-base"
    model=$(as_called "${labeller:-$pretrained}")
    label "$model" data/all data/labelled --normalize="$normalize"
    split_sets data/labelled --test 0
    if [ -z "$test_data" ]; then rm -f data/test/wav.scp; fi
}

# Call it after stage 0. Only real transcripts can show what adapting has gained.
choose_what_to_score() {
    if [ -z "$data" ] && [ -n "$commands" ] && [ -z "$test_data" ]; then
        echo "The scores are of synthetic speech. Only --test-data shows the errors on real voices."
    fi
    is_untranscribed || return 0
    if [ -e data/test/wav.scp ]; then score_original=true; else recog_set=dev; fi
    if [ -e data/dev/utt2conf ]; then
        echo "dev is scored against the model's own labels. Only --test-data shows the real errors."
    fi
}

# Unlike a config, a user's own data is first looked for from where run.sh was called.
from_caller() { if [ -n "$1" ]; then asrkit recipe source -- "$1"; fi; }

require_apart() {
    local set source
    source=$(from_caller "$1")
    for set in all train dev test unlabeled labelled revealed train_tts; do
        if [ "$source" -ef "data/$set" ]; then
            fail "the recipe writes its own data/$set. Move '$1' elsewhere, and name it there."
        fi
    done
}

# import SOURCE SET [OPTION...]
import() {
    local set held_out=()
    for set in dev test; do
        if [ "$2" = unlabeled ] && [ -e "data/$set/wav.scp" ]; then held_out+=("data/$set"); fi
    done
    asrkit data import "$(from_caller "$1")" "data/$2" --normalize="$normalize" \
        --audio-column="$audio_column" --text-column="$text_column" \
        --speaker-column="$speaker_column" --skip-bad="$skip_bad" --id-column="$id_column" \
        --audio-track="$audio_track" \
        --channel-column="$channel_column" --channel="$channel" --tier="$tier" \
        --annotations="$annotations" --allow-commands="$allow_commands" --language="$language" \
        ${held_out[@]+--apart-from "${held_out[@]}"} "${@:3}"
}

import_test_set() {
    local normalize=$normalize
    # The labels keep their capitals, punctuation and digits, so the scores must not count them.
    if [ -z "$normalize" ] && is_untranscribed; then
        case ${language:-en} in en*) normalize=numbers,punctuation ;; *) normalize=punctuation ;; esac
    fi
    import "$test_data" test --split="$test_split"
}
