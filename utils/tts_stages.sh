# shellcheck shell=bash disable=SC2154
# Stages 1 to 5 of a TTS recipe. The features and tokens are made as a recogniser's are, and a
# recogniser that reads the same features (asr_model, asr_lm, asr_decode_config) is the listener.

run_tts_stages() {
    start_stages
    if in_stage 1 "features"; then make_features; fi
    if in_stage 2 "dictionary and data.json"; then make_dictionary_and_json; fi
    if in_stage 3 "training"; then train_tts "$(tts_dir)"; fi
    if in_stage 4 "synthesis"; then synthesize "$(tts_dir)"; fi
    if in_stage 5 "recognising the synthetic speech"; then score_intelligibility "$(tts_dir)"; fi
}

# train_tts DIRECTORY [OPTION...]
train_tts() {
    made_by 2 "$dict" "$(json_of "$train_set")" "$(json_of "$train_dev")"
    asrkit launch --cmd "$cuda_cmd --gpu $ngpu" "$1/train.log" -- \
        tts_train.py --config "$tts_config" --ngpu "$ngpu" --backend "$backend" \
        --dict "$dict" --train-json "$(json_of "$train_set")" --valid-json "$(json_of "$train_dev")" \
        --xvector-scp "$xvector_scp" --outdir "$1/results" \
        --tensorboard-dir "tensorboard/${1#exp/}" --n-average 1 --minibatches "$N" \
        --resume "$resume" --verbose "$verbose" ${seed:+--seed "$seed"} "${@:2}"
}

# The voices are drawn from the training set, so no held-out speech is heard.
synthesize() {
    local set
    made_by 3 "$1/results/model.loss.best"
    for set in $recog_set; do
        asrkit launch --cmd "$decode_cmd" "$1/outputs_$set/decode.log" -- \
            tts_decode.py --model "$1/results/model.loss.best" --json "$(json_of "$set")" \
            --out "$1/outputs_$set/feats" --cmvn "data/$train_set/cmvn.ark" \
            --fbank-config "$fbank_config"
    done
}

score_intelligibility() {
    local set outputs model
    model=$(as_called "$asr_model")
    [ -e "$model" ] || fail "there is no recogniser $model. Run its recipe, or give --asr-model."
    for set in $recog_set; do
        outputs=$1/outputs_$set
        made_by 4 "$outputs/data.json"
        asrkit decode --cmd "$decode_cmd" --nj "$nj" "$outputs/data.json" "$outputs/recognised" -- \
            --config "$(as_called "$asr_decode_config")" --model "$model" \
            --rnnlm "$(as_called "$asr_lm")"
        asrkit score --ref "data/$set/text" --hyp "$outputs/recognised/hyp.txt" \
            >"$outputs/result.wrd.txt"
        printf '%s: %s\n' "$set" "$(head -n 1 "$outputs/result.wrd.txt")"
    done
}
