# shellcheck shell=bash disable=SC2034,SC2154
# ESPnet1's names for everything that the stages make.

stem() { basename "${1%.*}"; }
dump_of() { printf '%s\n' "$dumpdir/$1/$input_kind"; }
json_of() { printf '%s\n' "$(dump_of "$1")/data$unit_suffix.json"; }

# Call it once the options and the sets are known.
name_things() {
    local name
    for name in {fbank,preprocess,train,decode,lm,continue,oracle,cycle,tts}_config \
        pretrained nlsyms lm_text resume lm_resume unlabeled oracle unpaired_{speech,text} xvector_scp; do
        printf -v "$name" %s "$(as_called "${!name}")"
    done
    for name in {,lm_,study_}n_average; do
        [[ ${!name} =~ ^[0-9]+$ ]] || fail "--${name//_/-} takes a whole number, not '${!name}'"
    done

    if [ -n "$unlabeled" ] && [ -n "$unpaired_speech$unpaired_text" ]; then
        fail "--unlabeled and --unpaired-* start different studies. Run one after the other."
    fi

    if [ "$resume" = auto ]; then lm_resume=${lm_resume:-auto}; fi

    input_kind=delta$do_delta
    if [ -n "$pretrained" ]; then input_kind=sound preprocess_config='' on_the_fly=false; fi
    if $on_the_fly; then input_kind=sound; fi
    if [ "$pick" != all ]; then train_cmd+=" --pick $pick" decode_cmd+=" --pick $pick"; fi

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
    name_language_model
    if [ -z "$tag" ]; then
        tag=$(stem "$train_config")
        if $do_delta; then tag+=_delta; fi
        tag+=${preprocess_config:+_$(stem "$preprocess_config")}
    fi
    expname=${experiment_name:-${train_set}_${backend}_$tag}
    expdir=exp/$expname
}

name_language_model() {
    lm_unit_options=("${unit_options[@]}") lm_suffix=$unit_suffix lm_flag=--rnnlm
    if [ "$units" = word ]; then use_wordlm=false; fi # its own tokens are words already
    if $use_wordlm; then
        if $label_with_lm || [ -n "$unpaired_speech$unpaired_text" ]; then
            fail "--label-with-lm and --unpaired-* need an LM over $units units: --use-wordlm false"
        fi
        lm_unit_options=(--units word) lm_suffix=_word lm_flag=--word-rnnlm
        lmtag=${lmtag:-$(stem "$lm_config")_word$lm_vocabsize}
        lmexpname=train_rnnlm_${backend}_$lmtag
    else
        lmtag=${lmtag:-$(stem "$lm_config")}
        lmexpname=train_rnnlm_${backend}_$lmtag$unit_suffix
    fi
    lmexpdir=exp/$lmexpname
}

decoded_model_name() {
    if [ -z "$recog_model" ] && [ "$n_average" -gt 0 ]; then
        average_name "$recog_part" "$n_average" "$use_valbest_average"
    else
        printf '%s\n' "${recog_model:-$recog_part.acc.best}"
    fi
}

decoded_lm() {
    if $use_lm && [ "$lm_n_average" -gt 0 ]; then
        printf '%s\n' "$lmexpdir/$(average_name rnnlm "$lm_n_average" "$use_lm_valbest_average")"
    elif $use_lm; then
        printf '%s\n' "$lmexpdir/$lang_model"
    fi
}

# average_name PREFIX COUNT BY_VALIDATION
average_name() {
    if $3; then echo "$1.val$2.avg.best"; else echo "$1.last$2.avg.best"; fi
}

# decode_dir_of EXPERIMENT MODEL SET
decode_dir_of() {
    local lm_name=nolm
    if $use_lm; then lm_name=$lmtag; fi
    printf '%s\n' "$1/decode_$3_$2_$(stem "$decode_config")_$lm_name"
}
