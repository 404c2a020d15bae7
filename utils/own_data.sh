# shellcheck shell=bash disable=SC2034,SC2154
# Stage 0 of the recipe that `asrkit new` writes. Its steps are in asrkit/recipes/own_data.py.

corrections=         # the folder of asrkit draft. What is checked there joins the training set
language=            # the language, such as tr or Kichwa, for Whisper, and for the text's case and numbers
tier=                # the tiers of TextGrid or ELAN files that hold the transcripts, such as Ann,Bob
annotations=         # which of several transcripts beside a recording to take, such as en.srt
channel=-1           # the audio channel to take, from 0, where the data names none; -1 averages all
audio_track=         # of videos with several tracks, a language or a number; --language if not given
channel_column=      # the column of audio channels, if it is not found by itself; none ignores it
id_column=           # the column of utterance ids; none makes them from the files' names
split_by=auto        # what is never in two of the sets that --data is divided into: speaker, recording or utterance
split=               # the split of --data to take, if that is a folder of shards
dev_split=           # the split of --dev-data to take, if that is a folder of shards
test_split=          # the split of --test-data to take, if that is a folder of shards
allow_commands=false # run the shell commands that a wav.scp or Lhotse's manifests give for audio

import_and_split() { in_python own-data; }

# import SOURCE SET [OPTION...]
import() { in_python import "$@"; }

# Call it after stage 0. Only real transcripts can show what adapting has gained.
choose_what_to_score() {
    if [ -z "$data" ] && [ -n "$commands" ] && [ -z "$test_data" ]; then
        echo "The scores are of synthetic speech. Only --test-data shows the errors on real voices."
    fi
    if [ ! -e data/all/wav.scp ] || [ -e data/all/text ]; then return; fi
    if [ -e data/test/wav.scp ]; then score_original=true; else recog_set=dev; fi
    if [ -e data/dev/utt2conf ]; then
        echo "dev is scored against the model's own labels. Only --test-data shows the real errors."
    fi
}
