# shellcheck shell=bash disable=SC2034,SC2154
# What is done to run.sh's variables before stage 1. After that no stage changes them.

settle_variables() {
    local name
    for name in train_set train_dev recog_set; do
        [ -n "${!name+set}" ] || fail "run.sh must set $name before it calls the shared stages"
    done
    units=${bpemode:-$units}
    require_values 'char|word|bpe|unigram' "char, word, bpe or unigram" units
    require_values 'true|false' "true or false" do_delta on_the_fly use_{lm,wordlm} \
        use_{,lm_}valbest_average label_with_lm study_scores_last distil
    for name in {,lm_,study_}n_average word_ngram_order spoken_transcripts generations; do
        require_values '[0-9]+' "a whole number" "$name"
        printf -v "$name" %d $((10#${!name})) # or bash would read 010 as octal
    done
    require_values '([0-9]{1,9}([ ,]+[0-9]{1,9})*)?' "numbers, as in \"1 2 3\"" seeds
    if [ -n "$seed" ] && [ -n "$seeds" ]; then fail "give --seed or --seeds, not both"; fi
    find_paths
    if $distil && [ -z "$unlabeled" ]; then fail "--distil true needs --unlabeled, the speech to label"; fi

    if [ "$units" = word ]; then use_wordlm=false; fi    # its tokens are words already
    if [ -n "$word_ngram" ]; then word_ngram_order=0; fi # the user's own wins over a recipe's default
    if [ "$resume" = auto ]; then : "${lm_resume:=auto}"; fi
    if [ "$pick" != all ]; then train_cmd+=" --pick $pick" decode_cmd+=" --pick $pick"; fi
    if [ -n "$pretrained" ]; then
        [ -z "$model_module" ] || fail "--pretrained and --model-module each choose the model"
        on_the_fly=false
        # The model takes waveforms, so a config that augments features is not for it.
        preprocess_config=${preprocess_config:+$(asrkit recipe -- for-waveforms "$preprocess_config")}
    fi
}

find_paths() {
    local name
    for name in {fbank,preprocess,train,decode,lm,continue,oracle,cycle,tts,reward,vocoder}_config \
        pretrained labeller nlsyms lm_text resume lm_resume xvector_scp word_ngram word_list \
        unlabeled oracle unpaired_{speech,text} commands new_words reward_{lexicon,states}; do
        if [ -n "${!name}" ]; then printf -v "$name" %s "$(as_called "${!name}")"; fi
    done
}
