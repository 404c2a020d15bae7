# shellcheck shell=bash disable=SC2154
# Stages 1 to 7 of a TTS recipe. The features and tokens are made as a recogniser's are, and a
# recogniser that reads the same features (asr_model, asr_lm, asr_decode_config) is the listener.

run_tts_stages() {
    # shellcheck disable=SC2034 # it makes $expdir the TTS's
    is_tts_recipe=true
    [ -z "$seeds${training_words:-}" ] || fail "only an ASR recipe takes ${training_words:---seeds}"
    start_stages
    if in_stage 1 "features"; then make_features; fi
    if in_stage 2 "dictionary and data.json"; then make_dictionary_and_json; fi
    if in_stage 3 "training"; then train_tts "$expdir" "$(json_of "$train_set")"; fi
    if in_stage 4 "synthesis"; then synthesize; fi
    if in_stage 5 "recognising the synthetic speech"; then score_intelligibility; fi
    [ -n "$vocoder_config" ] || return 0
    if in_stage 6 "the vocoder"; then train_vocoder; fi
    if in_stage 7 "waveforms by the vocoder"; then vocode_and_score; fi
}

# train_tts DIRECTORY TRAIN_JSON [OPTION...]
train_tts() {
    made_by 2 "$dict" "$(json_of "$train_set")" "$(json_of "$train_dev")"
    asrkit launch --cmd "$cuda_cmd --gpu $ngpu" "$1/train.log" -- \
        tts_train.py --config "$tts_config" --ngpu "$ngpu" --backend "$backend" \
        --dict "$dict" --train-json "$2" --valid-json "$(json_of "$train_dev")" \
        --xvector-scp "$xvector_scp" --outdir "$1/results" \
        --tensorboard-dir "tensorboard/${1#exp/}" --n-average 1 --minibatches "$N" \
        --resume "$resume" --verbose "$verbose" ${seed:+--seed "$seed"} "${@:3}"
}

# synthesize [OPTION...]
# The voices are drawn from the training set, so no held-out speech is heard.
synthesize() {
    local set
    made_by 3 "$expdir/results/model.loss.best"
    for set in $recog_set; do
        asrkit launch --cmd "$decode_cmd --gpu $((decode_ngpu > 0))" "$expdir/outputs_$set/decode.log" -- \
            tts_decode.py --model "$expdir/results/model.loss.best" --json "$(json_of "$set")" \
            --out "$expdir/outputs_$set/feats" --cmvn "data/$train_set/cmvn.ark" \
            --fbank-config "$fbank_config" "$@"
    done
}

score_intelligibility() {
    local set
    for set in $recog_set; do
        made_by 4 "$expdir/outputs_$set/data.json"
        listen "$set" "$expdir/outputs_$set/data.json" "$expdir/outputs_$set"
    done
}

# listen SET DATA_JSON DIRECTORY
listen() {
    local model
    model=$(as_called "$asr_model")
    [ -e "$model" ] || fail "there is no recogniser $model. Run its recipe, or give --asr-model."
    in_decoding_jobs asrkit decode "$2" "$3/recognised" -- \
        --config "$(as_called "$asr_decode_config")" --model "$model" --rnnlm "$(as_called "$asr_lm")"
    asrkit score --ref "data/$1/text" --hyp "$3/recognised/hyp.txt" >"$3/result.wrd.txt"
    printf '%s: %s\n' "$1" "$(head -n 1 "$3/result.wrd.txt")"
}

train_vocoder() {
    local resume=$resume
    [ "$resume" = auto ] || resume='' # a snapshot that it names is the TTS's
    made_by 2 "$dict"
    asrkit data2json "${unit_options[@]}" --sound true --fbank-conf "$fbank_config" \
        "data/$original_set" "$dict" "$vocoder_dir/train/data.json"
    asrkit data2json "${unit_options[@]}" --sound true --fbank-conf "$fbank_config" \
        "data/$train_dev" "$dict" "$vocoder_dir/valid/data.json"
    asrkit launch --cmd "$cuda_cmd --gpu $ngpu" "$vocoder_dir/train.log" -- \
        asrkit vocoder-train --config "$vocoder_config" --ngpu "$ngpu" --outdir "$vocoder_dir/results" \
        --train-json "$vocoder_dir/train/data.json" --valid-json "$vocoder_dir/valid/data.json" \
        --cmvn "data/$train_set/cmvn.ark" --fbank-conf "$fbank_config" --n-average 1 \
        --tensorboard-dir "tensorboard/${vocoder_dir#exp/}" --resume "$resume" \
        --verbose "$verbose" ${seed:+--seed "$seed"}
}

# The TTS speaks through the vocoder, and the listener hears real speech rebuilt.
vocode_and_score() {
    local set vocoder=$vocoder_dir/results/model.loss.best
    made_by 6 "$vocoder"
    synthesize --vocoder "$vocoder"
    for set in $recog_set; do
        asrkit vocode --model "$vocoder" "data/$set" "data/${set}_rebuilt"
        compute_fbank "${set}_rebuilt" "${set}_rebuilt"
        dump_features "${set}_rebuilt"
        make_json "data/${set}_rebuilt" "${set}_rebuilt"
        listen "$set" "$(json_of "${set}_rebuilt")" "$vocoder_dir/rebuilt_$set"
    done
}
