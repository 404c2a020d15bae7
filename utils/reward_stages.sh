# shellcheck shell=bash disable=SC2154
# The ASR-TTS cycle as a run of a study: its TTS, any other TTS that is its reward, and its training.

# shellcheck source=tts_stages.sh
. utils/tts_stages.sh

# train_tts_and_reward [DATA_DIR]: that is the speech that the reward will score.
train_tts_and_reward() {
    local options=(--resume "$(only_auto "$resume")") tts_train_json=''
    train_tts "$(study_dir tts)" "${options[@]}"
    if [ -z "${1:-}" ] || ! has_own_reward; then return; fi
    if [ -n "$reward_lexicon" ]; then options+=(--lexicon "$reward_lexicon"); fi
    if [ -n "$reward_states" ]; then
        dump_states "$1"
        tts_train_json=$(states_dir)/train/data.json
        options+=(--valid-json "$(states_dir)/dev/data.json" --observes states)
    fi
    if [ -z "$reward_config" ]; then
        options+=(${reward_lexicon:+--config2 utils/conf/tts_phonemes.yaml})
        options+=(${reward_states:+--config3 utils/conf/tts_states.yaml})
    fi
    tts_config=${reward_config:-$tts_config} train_tts "$(study_dir reward)" "${options[@]}"
}

has_own_reward() { [ -n "$reward_lexicon$reward_states$reward_config" ]; }

states_dir() { printf '%s\n' "$(study_dir reward)/states"; }

# dump_states DATA_DIR: and those of the paired speech and of dev.
dump_states() {
    local model=$reward_states directory
    directory=$(states_dir)
    if [ "$model" = seed ]; then
        pack "$expdir" "$(decoded_model_name)" 5
        model=$expdir/model
    fi
    states_of "$model" "data/$original_set" "$directory/train"
    states_of "$model" "data/$train_dev" "$directory/dev" --like "$directory/train"
    states_of "$model" "$1" "$directory/unpaired" --like "$directory/train"
    utils/concatjson.py "$directory"/{unpaired,dev}/data.json >"$directory/scored.json"
    made_from "$directory/scored.json" "$directory"/{unpaired,dev}/data.json
}

# states_of MODEL DATA_DIR OUT_DIR [OPTION...]
states_of() {
    in_decoding_jobs asrkit states --layer "$reward_layer" --dtype auto --model "$@"
    asrkit data2json "${unit_options[@]}" --feat "$3/feats.scp" "$2" "$dict" "$3/data.json"
}

# continue_with_cycle RUN CONFIG SPEECH_SET [OPTION...]: the set may be empty.
continue_with_cycle() {
    local tts reward options=()
    tts=$(study_dir tts)/results/model.loss.best reward=$(study_dir reward)/results/model.loss.best
    made_by 8 "$tts"
    if [ -n "$3" ]; then
        made_by 6 "$(json_of "$3")"
        options+=(--unpaired-json "$(json_of "$3")" --cycle-lm "$(decoded_lm)" "${unpaired_batch[@]}")
    fi
    if [ -n "$3" ] && has_own_reward; then
        made_by 8 "$reward"
        options+=(--reward-model "$reward" ${reward_states:+--reward-json "$(states_dir)/scored.json"})
    fi
    continue_with_method "$1" "$2" --tts-model "$tts" --xvector-scp "$xvector_scp" \
        ${shared_objective[@]+"${shared_objective[@]}"} ${options[@]+"${options[@]}"} "${@:4}"
}
