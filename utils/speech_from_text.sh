# shellcheck shell=bash disable=SC2154
# Synthetic speech for a recipe's training set.

# speak TEXT OUT_DIR [OPTION...]
speak() {
    asrkit speak --cmd "$decode_cmd" --nj "$nj" --config "$(as_called "$speak_config")" \
        ${voices:+--voices "$voices"} ${language:+--language "$language"} ${seed:+--seed "$seed"} "$@"
}

# The dictionary and the language model get the new words from these transcripts too.
add_synthetic_speech() {
    local recorded=data/$recorded_set parts=()
    made_by 0 "$recorded/text"
    if [ -n "$commands" ]; then speak_part commands "$commands" --copies "$spoken_copies"; fi
    if [ -n "$new_words" ]; then
        speak_part new_words "$new_words" --copies "$spoken_copies" --carriers "$recorded/text"
    fi
    if [ "$spoken_transcripts" -gt 0 ]; then
        speak_part transcripts "$recorded/text" --ids true --copies "$spoken_transcripts"
    fi
    asrkit data combine "data/$original_set" "$recorded" "${parts[@]}"
    made_from "data/$original_set/text" "$recorded/text" "${parts[@]/%//text}"
}

# speak_part NAME TEXT [OPTION...]: and list it in its caller's parts.
speak_part() {
    parts+=("data/spoken_$1")
    speak "$2" "data/spoken_$1" --normalize-like "data/$recorded_set" "${@:3}"
}
