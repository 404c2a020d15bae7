# shellcheck shell=bash disable=SC2154
# Stages 1 to 6, for every ASR recipe. Its run.sh makes data/<set> in stage 0, names the sets in
# train_set, train_dev and recog_set, and calls run_asr_stages.
#
# The stages read run.sh's variables and change none. The names that follow from those, such as
# $expdir, $dict and $(json_of SET), are in utils/names.sh.

. utils/recipe.sh
. utils/asr_defaults.sh
. utils/settings.sh
. utils/names.sh
. utils/speech_from_text.sh
. utils/keep.sh
. utils/variants.sh

run_asr_stages() {
    start_stages
    if [ "$original_set" != "$recorded_set" ] && in_stage 1 "speech from text"; then
        add_synthetic_speech
    fi
    if [ -z "$pretrained" ] && in_stage 1 "features"; then make_features; fi
    if [ -n "$keep" ] && in_stage 1 "speech to keep"; then prepare_kept_speech; fi
    if in_stage 2 "dictionary and data.json"; then make_dictionary_and_json; fi
    if $use_lm && in_stage 3 "language model"; then
        write_lm_text "$lm_text_dir"
        train_language_model "$lm_text_dir"
    fi
    if [ -n "$estimated_ngram" ] && in_stage 3 "word n-gram"; then estimate_word_ngram; fi
    if [ -n "$unlabeled$unpaired_speech$unpaired_text" ]; then
        # shellcheck source=study_stages.sh
        . utils/study_stages.sh
    fi
    if [ -n "$seeds" ]; then run_all_seeds; else run_model_stages; fi
}

run_model_stages() {
    if in_stage 4 "training"; then train_recogniser "$expdir" ${epochs:+--epochs "$epochs"}; fi
    if in_stage 5 "averaging, decoding and scoring"; then decode_and_score; fi
    if [ -n "$unlabeled$unpaired_speech$unpaired_text" ]; then
        run_study_stages
    elif in_stage $((stage == 11 ? 11 : 6)) "packing"; then # 11 packs in every recipe
        pack 5
        say_how_to_transcribe
    fi
}

# Python refuses leaks and stale results. From the configs it tells whether training computes
# features, and which class of the user's own it runs.
start_stages() {
    local answer
    leave_stage
    settle_variables
    name_outputs
    answer=$(ASRKIT_STAGE=$stage in_python start) || exit
    train_with_cmvn=${answer%% *} model_module=${answer#* }
}

make_features() {
    local set
    if $on_the_fly; then # the statistics are all that is needed, and a sample gives them
        made_by 0 "data/$original_set/wav.scp"
        asrkit fbank --cmd "$train_cmd" --nj "$nj" --config "$fbank_config" --sample 2000 \
            "data/$original_set" "$fbank_sample"
        asrkit cmvn "$fbank_sample/feats.scp" "data/$train_set/cmvn.ark"
        return
    fi
    compute_fbank "$original_set" "$train_set" --speeds "${speed_perturb:-1}"
    for set in $held_out_sets; do
        compute_fbank "$set" "$set"
    done
    asrkit cmvn "fbank/$train_set/feats.scp" "data/$train_set/cmvn.ark"
    for set in $train_set $held_out_sets; do
        dump_features "$set"
    done
}

# dump_features SET
dump_features() {
    asrkit dump --cmd "$train_cmd" --nj "$nj" --log-dir "exp/dump_feats/$1" --do-delta "$do_delta" \
        "fbank/$1/feats.scp" "data/$train_set/cmvn.ark" "$(dump_of "$1")"
}

# compute_fbank SOURCE_SET SET [OPTION...]
compute_fbank() {
    made_by 0 "data/$1/wav.scp"
    fbank_of "data/$1" "${@:2}"
    mkdir -p "data/$2"
    cp "fbank/$2"/{feats.scp,utt2num_frames} "data/$2"
    if [ "$1" != "$2" ]; then
        cp "fbank/$2"/{text,utt2spk,spk2utt,utt2uniq} "data/$2"
        rm -f "data/$2/normalization"
        if [ -e "data/$1/normalization" ]; then cp "data/$1/normalization" "data/$2"; fi
    fi
}

# fbank_of DATA_DIR SET [OPTION...]
fbank_of() {
    asrkit fbank --cmd "$train_cmd" --nj "$nj" --log-dir "exp/make_fbank/$2" \
        --config "$fbank_config" --bandwidth-of "data/$recorded_set" "$1" "fbank/$2" "${@:3}"
}

make_dictionary_and_json() {
    local set kept_text=''
    made_by 0 "data/$original_set/text"
    if [ -n "$keep" ]; then
        made_by 1 data/kept/text
        $has_own_tokens || kept_text=data/kept/text
    fi
    asrkit dict "${unit_options[@]}" --nbpe "$nbpe" --pretrained "$pretrained" \
        ${kept_text:+--more-text "$kept_text"} "data/$original_set/text" "$dict"
    for set in $held_out_sets ${keep:+kept}; do
        make_json "data/$set" "$set"
    done
    if [ "$input_kind" = sound ]; then
        make_json "data/$original_set" "$train_set" --speeds "${speed_perturb:-1}"
    else
        make_json "data/$train_set" "$train_set"
    fi
}

# make_json DATA_DIR SET [OPTION...]
make_json() {
    local input=(--sound true)
    if [ -f "$fbank_config" ]; then input+=(--fbank-conf "$fbank_config"); fi
    if [ "$input_kind" != sound ]; then
        made_by 1 "$(dump_of "$2")/feats.scp"
        input=(--feat "$(dump_of "$2")/feats.scp")
    fi
    if ${has_own_tokens:-false}; then input+=(--own-tokens true); fi
    asrkit data2json "${unit_options[@]}" "${input[@]}" "$1" "$dict" "$(json_of "$2")" "${@:3}"
}

# write_lm_text DIRECTORY [TOKENISED_TEXT]: train.txt, with that text too, and valid.txt.
write_lm_text() {
    local more=("${@:2}")
    made_by 2 "$dict"
    asrkit tokenize "${lm_unit_options[@]}" "data/$train_dev/text" "$1/valid.txt"
    if [ -z "$lm_text$keep${2:-}" ]; then
        asrkit tokenize "${lm_unit_options[@]}" "data/$original_set/text" "$1/train.txt"
        return
    fi
    asrkit tokenize "${lm_unit_options[@]}" "data/$original_set/text" "$1/transcripts.txt"
    if [ -n "$lm_text" ]; then
        write_plain_text "$1"
        more+=("$1/kept.txt")
    fi
    if [ -n "$keep" ]; then # or the language model would undo what replaying has kept
        asrkit tokenize "${lm_unit_options[@]}" data/kept/text "$1/replayed.txt"
        more+=("$1/replayed.txt")
    fi
    cat "$1/transcripts.txt" "${more[@]}" >"$1/train.txt"
    made_from "$1/train.txt" "$1/transcripts.txt" "${more[@]}"
    rm -f "$1"/{transcripts,kept,replayed}.txt
}

# write_plain_text DIRECTORY: lm_text as its kept.txt, but for the sentences of held-out sets.
write_plain_text() {
    local set
    asrkit tokenize "${lm_unit_options[@]}" --plain true --normalize-like "data/$original_set" \
        "$lm_text" "$1/plain.txt"
    for set in $held_out_sets; do
        asrkit tokenize "${lm_unit_options[@]}" "data/$set/text" "$1/held_out.$set.txt"
    done
    grep -avxFf <(cat "$1"/held_out.*.txt) "$1/plain.txt" >"$1/kept.txt" || [ $? -eq 1 ]
    made_from "$1/kept.txt" "$1"/{plain,held_out.*}.txt
    rm "$1"/{plain,held_out.*}.txt
}

# train_language_model TEXT_DIRECTORY
train_language_model() {
    local lm_dict=$dict
    if $use_wordlm; then
        lm_dict=$1/wordlist_$lm_vocabsize.txt
        utils/text2vocabulary.py --vocabsize "$lm_vocabsize" --normalize-like "data/$original_set" \
            --output "$lm_dict" "$1/train.txt"
        made_from "$lm_dict" "$1/train.txt"
    fi
    asrkit launch --cmd "$cuda_cmd --gpu $ngpu" "$lmexpdir/train.log" -- \
        lm_train.py --config "$lm_config" --ngpu "$ngpu" --backend "$backend" \
        --dict "$lm_dict" --train-label "$1/train.txt" --valid-label "$1/valid.txt" \
        --outdir "$lmexpdir" --tensorboard-dir "tensorboard/${lmexpdir#exp/}" \
        --n-average "$((lm_n_average > 0 ? lm_n_average : 1))" \
        --resume "$lm_resume" --verbose "$verbose" ${seed:+--seed "$seed"}
}

estimate_word_ngram() {
    local directory=${estimated_ngram%/*} lm_unit_options=(--units word)
    write_lm_text "$directory"
    asrkit ngram --order "$word_ngram_order" "$directory/train.txt" "$estimated_ngram"
}

# train_recogniser DIRECTORY [OPTION...]
train_recogniser() {
    made_by 2 "$dict" "$(json_of "$train_set")" "$(json_of "$train_dev")"
    if $train_with_cmvn; then # on the fly, or to add noise to dumped features
        made_by 1 "data/$train_set/cmvn.ark"
        set -- "$@" --cmvn "data/$train_set/cmvn.ark" --fbank-conf "$fbank_config" --do-delta "$do_delta" \
            --bandwidth-of "data/$recorded_set"
    fi
    if [ "$original_set" != "$recorded_set" ]; then
        set -- "$@" --recorded-text "data/$recorded_set/text"
    fi
    if [ -n "$keep" ]; then
        made_by 1 data/kept/text
        made_by 2 "$(json_of kept)"
        set -- "$@" --keep-json "$(json_of kept)"
    fi
    asrkit launch --cmd "$cuda_cmd --gpu $ngpu" --num-nodes "$num_nodes" --ngpu "$ngpu" "$1/train.log" -- \
        asr_train.py --config "$train_config" --preprocess-conf "$preprocess_config" \
        --ngpu "$ngpu" --backend "$backend" --dict "$dict" \
        --train-json "$(json_of "$train_set")" --valid-json "$(json_of "$train_dev")" \
        --outdir "$1/results" --tensorboard-dir "tensorboard/${1#exp/}" \
        --n-average "$((n_average > 0 ? n_average : 1))" --minibatches "$N" \
        ${pretrained:+--model-module pretrained --pretrained-model "$pretrained"} \
        ${model_module:+--model-module "$model_module"} \
        --resume "$resume" --verbose "$verbose" ${seed:+--seed "$seed"} \
        ${train_options[@]+"${train_options[@]}"} "${@:2}"
}

decode_and_score() {
    made_by 4 "$expdir/results/$recog_part.acc.best"
    if [ -z "$recog_model" ] && [ "$n_average" -gt 0 ]; then average_model; fi
    if $use_lm; then
        made_by 3 "$lmexpdir/rnnlm.model.best"
        if [ "$lm_n_average" -gt 0 ]; then
            average "$lmexpdir" "$(basename "$(decoded_lm)")" "$lm_n_average" \
                "$use_lm_valbest_average" --metric loss
        fi
    fi
    decode_sets
    if [ -n "$keep" ]; then decode_kept_speech; fi
    printf '\n%s\n\n' "$expdir"
    asrkit results "${decode_dirs[@]}"
    if $score_original; then compare_with_original; fi
    if [ -n "$pretrained" ]; then say_what_was_kept; fi
}

# On the last set alone, since Whisper as it is takes long.
compare_with_original() {
    local set known=${language:-}
    for set in $recog_set; do :; done
    [ -n "$pretrained" ] || fail "--score-original true needs --pretrained"
    if [ -n "$known" ]; then known=$(asrkit recipe -- language-for "$pretrained" "$known"); fi
    in_decoding_jobs asrkit evaluate --model "$pretrained" --language "$known" \
        "data/$set" "exp/original/decode_$set"
    echo
    asrkit compare "exp/original/decode_$set" "$(decode_dir_of "$set")" --sets "$set"
}

# label MODEL DATA_DIR OUT_DIR [OPTION...]
label() {
    in_decoding_jobs asrkit label --model "$1" --keep "$label_share" --language "${language:-}" "${@:2}"
}

# label_with_own_model DATA_DIR OUT_DIR [OPTION...]
label_with_own_model() { with_model in_decoding_jobs asrkit label --keep "$label_share" "$@"; }

# with_model COMMAND [WORD...]: add the options of the model. What is scored is thus what is packed.
with_model() {
    "$@" --config "$decode_config" --model "$expdir/results/$(decoded_model_name)" --part "$recog_part" \
        "$lm_flag" "$(decoded_lm)" ${word_options[@]+"${word_options[@]}"} \
        ${model_module:+--model-module "$model_module"} \
        "${unit_options[@]}" --train-dir "data/$original_set" --train-json "$(json_of "$train_set")" \
        --fbank-config "$fbank_config" --cmvn "data/$train_set/cmvn.ark" --do-delta "$do_delta"
}

decode_sets() {
    local set
    made_by 3 ${estimated_ngram:+"$estimated_ngram"}
    for set in $recog_set; do
        made_by 2 "$(json_of "$set")"
        with_model in_decoding_jobs asrkit decode --audio "data/$set" --normalize-like "data/$set" \
            "$(json_of "$set")" "$(decode_dir_of "$set")" --
    done
}

# pack STAGE_THAT_DECODES
pack() {
    local set scored=()
    for set in $recog_set; do scored+=("$(decode_dir_of "$set")"); done
    made_by "$1" "$expdir/results/$(decoded_model_name)" "${scored[@]}"
    with_model asrkit pack "$expdir/model" --scores "${scored[@]}"
    if ${streaming:-false}; then
        asrkit export --model "$expdir/model" --format sherpa-onnx "$expdir/sherpa-onnx" \
            --check-on "data/$train_dev"
    fi
}

say_how_to_transcribe() {
    printf 'Try it: asrkit transcribe'
    printf ' %q' --model "$PWD/$expdir/model" ${model_module:+--model-module "$model_module"}
    printf ' AUDIO...\n'
}

average_model() {
    average "$expdir/results" "$(averaged_model_name)" "$n_average" "$use_valbest_average" --part "$recog_part"
}

# average DIRECTORY NAME COUNT BY_VALIDATION [OPTION...]
average() {
    local log=''
    if $4; then log=$1/log; fi
    average_checkpoints.py --snapshots "$1" --num "$3" --log "$log" --out "$1/$2" "${@:5}"
}
