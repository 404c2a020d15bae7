# shellcheck shell=bash disable=SC2034,SC2154
# The names of what stages 1 to 6 make, which follow from run.sh's variables. They are ESPnet1's.

name_outputs() {
    : "${is_tts_recipe:=false}" "${variant:=}"
    name_sets
    name_tokens
    name_language_models
    name_experiments
}

name_sets() {
    recorded_set=$train_set original_set=$train_set
    if [ -n "$commands$new_words" ] || [ "$spoken_transcripts" -gt 0 ]; then original_set+=_tts; fi
    train_set=$original_set${speed_perturb:+_sp}
    # shellcheck disable=SC2086 # a list of sets
    held_out_sets=$(printf '%s\n' "$train_dev" $recog_set | sort -u | paste -sd ' ' -)
    fbank_sample=fbank/${original_set}_sample
    input_kind=delta$do_delta
    if [ -n "$pretrained" ] || $on_the_fly; then input_kind=sound; fi
}

name_tokens() {
    unit_options=(--units "$units" --nlsyms "$nlsyms")
    case $units in
    char) unit_suffix='' dict=data/lang_1char/${train_set}_units.txt ;;
    word) unit_suffix=_word dict=data/lang_word/${train_set}_units.txt ;;
    bpe | unigram)
        unit_suffix=_$units$nbpe
        dict=data/lang_char/$train_set${unit_suffix}_units.txt
        unit_options+=(--bpemodel "data/lang_char/$train_set$unit_suffix.model")
        ;;
    esac
}

name_language_models() {
    if $use_wordlm; then
        : "${lmtag:=$(stem "$lm_config")_word$lm_vocabsize}"
        lmexpdir=exp/train_rnnlm_${backend}_$lmtag
        lm_text_dir=data/local/lm_train_word
        lm_unit_options=(--units word) lm_flag=--word-rnnlm
    else
        : "${lmtag:=$(stem "$lm_config")}"
        lmexpdir=exp/train_rnnlm_${backend}_$lmtag$unit_suffix
        lm_text_dir=data/local/lm_train$unit_suffix
        lm_unit_options=("${unit_options[@]}") lm_flag=--rnnlm
    fi
    estimated_ngram=''
    if [ "$word_ngram_order" -gt 0 ]; then
        estimated_ngram=exp/word_ngram_$original_set/${word_ngram_order}gram.arpa.gz
    fi
    local ngram=${word_ngram:-$estimated_ngram}
    word_options=(${ngram:+"--word-ngram=$ngram"} ${word_list:+"--word-list=$word_list"})
}

# A recipe may set experiment_name, to name its model in its own way.
name_experiments() {
    local configs set
    configs=$(stem "$train_config")
    if $do_delta; then configs+=_delta; fi
    configs+=${preprocess_config:+_$(stem "$preprocess_config")}
    if $is_tts_recipe; then configs=$(stem "$tts_config"); fi
    expdir=exp/${experiment_name:-${train_set}_${backend}_${tag:-${configs#_}}}$variant
    vocoder_dir=${expdir}_$(stem "$vocoder_config")
    decode_dirs=()
    for set in $recog_set; do decode_dirs+=("$(decode_dir_of "$set")"); done
}

# dump_of SET
dump_of() { printf '%s\n' "$dumpdir/$1/$input_kind"; }

# json_of SET
json_of() { printf '%s\n' "$(dump_of "$1")/data$unit_suffix.json"; }

# The file in $expdir/results that is decoded.
decoded_model_name() {
    if [ -z "$recog_model" ] && [ "$n_average" -gt 0 ]; then
        averaged_model_name
    else
        printf '%s\n' "${recog_model:-$recog_part.acc.best}"
    fi
}

averaged_model_name() { average_name "$recog_part" "$n_average" "$use_valbest_average"; }

# The language model's weights, or nothing.
decoded_lm() {
    local name=$lang_model
    if [ "$lm_n_average" -gt 0 ]; then
        name=$(average_name rnnlm "$lm_n_average" "$use_lm_valbest_average")
    fi
    if $use_lm; then printf '%s\n' "$lmexpdir/$name"; fi
}

# decode_dir_of SET
decode_dir_of() {
    local file lms=''
    if $use_lm; then lms=${lmtag:+_$lmtag}; fi
    lms+=${estimated_ngram:+_word${word_ngram_order}gram}
    for file in "${word_ngram##*/}" "${word_list##*/}"; do
        while [[ $file =~ \.(arpa|bin|binary|txt|gz|bz2|xz)$ ]]; do file=${file%.*}; done
        lms+=${file:+_$file}
    done
    printf '%s\n' "$expdir/decode_$1_$(decoded_model_name)_$(stem "$decode_config")${lms:-_nolm}"
}

# average_name PREFIX COUNT BY_VALIDATION
average_name() {
    if $3; then echo "$1.val$2.avg.best"; else echo "$1.last$2.avg.best"; fi
}

# stem PATH: without its folders and its extension.
stem() {
    local name=${1##*/}
    printf '%s\n' "${name%.*}"
}
