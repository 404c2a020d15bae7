# shellcheck shell=bash disable=SC2154
# Stages 1 to 5, for every ASR recipe. Its run.sh makes data/<set> in stage 0, names the sets in
# train_set, train_dev and recog_set, and calls run_asr_stages.

run_asr_stages() {
    name_things
    if in_stage 1 "features"; then make_features; fi
    if in_stage 2 "dictionary and data.json"; then make_dictionary_and_json; fi
    if $use_lm && in_stage 3 "language model"; then train_language_model; fi
    if in_stage 4 "training"; then train_recogniser; fi
    if in_stage 5 "averaging, decoding and scoring"; then decode_and_score; fi
}

stem() { basename "${1%.*}"; }
dump_of() { printf '%s\n' "$dumpdir/$1/delta$do_delta"; }
json_of() { printf '%s\n' "$(dump_of "$1")/data$unit_suffix.json"; }

# ESPnet1's names for everything that the stages make.
name_things() {
    local name
    for name in {fbank,preprocess,train,decode,lm}_config nlsyms resume lm_resume; do
        printf -v "$name" %s "$(as_called "${!name}")"
    done
    for name in n_average lm_n_average; do
        [[ ${!name} =~ ^[0-9]+$ ]] || fail "--${name//_/-} takes a whole number, not '${!name}'"
    done

    original_set=$train_set
    train_set+=${speed_perturb:+_sp}
    # shellcheck disable=SC2086
    held_out_sets=$(printf '%s\n' "$train_dev" $recog_set | sort -u)

    units=${bpemode:-$units}
    unit_options=(--units "$units" --nlsyms "$nlsyms")
    case $units in
        char) unit_suffix='' dict=data/lang_1char/${train_set}_units.txt ;;
        word) unit_suffix=_word dict=data/lang_word/${train_set}_units.txt ;;
        bpe | unigram)
            unit_suffix=_$units$nbpe dict=data/lang_char/$train_set${unit_suffix}_units.txt
            unit_options+=(--bpemodel "data/lang_char/$train_set$unit_suffix.model")
            ;;
        *) fail "--units takes char, word, bpe or unigram, not '$units'" ;;
    esac
    if $use_wordlm && [ "$units" != word ]; then
        fail "a word LM over $units units is not supported. Use --use-wordlm false or --units word."
    fi

    lmtag=${lmtag:-$(stem "$lm_config")}
    lmexpname=train_rnnlm_${backend}_$lmtag$unit_suffix
    lmexpdir=exp/$lmexpname
    if [ -z "$tag" ]; then
        tag=$(stem "$train_config")
        if $do_delta; then tag+=_delta; fi
        tag+=${preprocess_config:+_$(stem "$preprocess_config")}
    fi
    expname=${train_set}_${backend}_$tag
    expdir=exp/$expname
}

make_features() {
    local set
    compute_fbank "$original_set" "$train_set" --speeds "${speed_perturb:-1}"
    for set in $held_out_sets; do
        compute_fbank "$set" "$set"
    done
    asrkit cmvn "data/$train_set/feats.scp" "data/$train_set/cmvn.ark"
    for set in $train_set $held_out_sets; do
        asrkit dump --cmd "$train_cmd" --nj "$nj" --log-dir "exp/dump_feats/$set" \
            --do-delta "$do_delta" "data/$set/feats.scp" "data/$train_set/cmvn.ark" "$(dump_of "$set")"
    done
}

# compute_fbank SOURCE_SET SET [OPTION...]
compute_fbank() {
    made_by 0 "data/$1/wav.scp"
    asrkit fbank --cmd "$train_cmd" --nj "$nj" --log-dir "exp/make_fbank/$2" \
        --config "$fbank_config" "data/$1" "fbank/$2" "${@:3}"
    mkdir -p "data/$2"
    cp "fbank/$2"/{feats.scp,utt2num_frames} "data/$2"
    if [ "$1" != "$2" ]; then
        cp "fbank/$2"/{text,utt2spk,spk2utt} "data/$2"
    fi
}

make_dictionary_and_json() {
    local set
    made_by 0 "data/$original_set/text"
    asrkit dict "${unit_options[@]}" --nbpe "$nbpe" "data/$original_set/text" "$dict"
    for set in $train_set $held_out_sets; do
        made_by 1 "$(dump_of "$set")/feats.scp"
        asrkit data2json "${unit_options[@]}" --feat "$(dump_of "$set")/feats.scp" \
            "data/$set" "$dict" "$(json_of "$set")"
    done
}

train_language_model() {
    local texts=data/local/lm_train$unit_suffix
    made_by 2 "$dict"
    asrkit tokenize "${unit_options[@]}" "data/$original_set/text" "$texts/train.txt"
    asrkit tokenize "${unit_options[@]}" "data/$train_dev/text" "$texts/valid.txt"
    asrkit launch --cmd "$cuda_cmd --gpu $ngpu" "$lmexpdir/train.log" -- \
        lm_train.py --config "$lm_config" --ngpu "$ngpu" --backend "$backend" \
        --dict "$dict" --train-label "$texts/train.txt" --valid-label "$texts/valid.txt" \
        --outdir "$lmexpdir" --tensorboard-dir "tensorboard/$lmexpname" \
        --n-average "$((lm_n_average > 0 ? lm_n_average : 1))" \
        --resume "$lm_resume" --verbose "$verbose" ${seed:+--seed "$seed"}
}

train_recogniser() {
    made_by 2 "$dict" "$(json_of "$train_set")" "$(json_of "$train_dev")"
    asrkit launch --cmd "$cuda_cmd --gpu $ngpu" "$expdir/train.log" -- \
        asr_train.py --config "$train_config" --preprocess-conf "$preprocess_config" \
        --ngpu "$ngpu" --backend "$backend" --dict "$dict" \
        --train-json "$(json_of "$train_set")" --valid-json "$(json_of "$train_dev")" \
        --outdir "$expdir/results" --tensorboard-dir "tensorboard/$expname" \
        --n-average "$((n_average > 0 ? n_average : 1))" --minibatches "$N" \
        --resume "$resume" --verbose "$verbose" ${seed:+--seed "$seed"}
}

decode_and_score() {
    local set decode_dir decode_dirs=() lm='' lm_name=nolm
    made_by 4 "$expdir/results/model.acc.best"
    if [ -z "$recog_model" ] && [ "$n_average" -gt 0 ]; then
        recog_model=$(average "$expdir/results" model "$n_average" "$use_valbest_average" acc)
    fi
    recog_model=${recog_model:-model.acc.best}
    if $use_lm; then
        made_by 3 "$lmexpdir/rnnlm.model.best"
        if [ "$lm_n_average" -gt 0 ]; then
            lang_model=$(average "$lmexpdir" rnnlm "$lm_n_average" "$use_lm_valbest_average" loss)
        fi
        lm=$lmexpdir/$lang_model lm_name=$lmtag
    fi
    for set in $recog_set; do
        made_by 2 "$(json_of "$set")"
        decode_dir=$expdir/decode_${set}_${recog_model}_$(stem "$decode_config")_$lm_name
        asrkit decode --cmd "$decode_cmd" --nj "$nj" "${unit_options[@]}" \
            "$(json_of "$set")" "$decode_dir" -- \
            --config "$decode_config" --model "$expdir/results/$recog_model" --rnnlm "$lm"
        decode_dirs+=("$decode_dir")
    done
    printf '\n%s\n\n' "$expdir"
    asrkit results "${decode_dirs[@]}"
}

# average DIRECTORY PREFIX COUNT BY_VALIDATION METRIC: prints the name of the file that it wrote.
average() {
    local name=$2.last$3.avg.best log='' snapshots=("$1"/snapshot.ep.*)
    if $4; then
        name=$2.val$3.avg.best log=$1/log
    fi
    if $4 || [ ! -e "${snapshots[0]}" ]; then
        snapshots=("$1"/snapshot.*)
    fi
    average_checkpoints.py --snapshots "${snapshots[@]}" --num "$3" --log "$log" --metric "$5" \
        --out "$1/$name" && printf '%s\n' "$name"
}
