# shellcheck shell=bash disable=SC2034,SC2154
# For a recipe that cannot know its data beforehand. Source it after asr_stages.sh.

units='' nbpe='' n_average='' use_lm='' word_ngram_order='' use_valbest_average=false
fbank_config='' train_config='' lm_config='' decode_config='' continue_config=''
teacher_method='' generations='' label_share=''
preprocess_config=suggested
streaming=false # train a small model for live speech from scratch, and export it for sherpa-onnx
memory= # the GB that fine-tuning may take, of the GPU if there is one; else four fifths of all

# Call it once the training set exists. A flag wins over a file in conf/, and that over a suggestion.
take_suggestions() {
    local folder=data/suggested/$train_set training=train tuning=() max_nj
    [ "$stop_stage" -ge 1 ] || { leave_stage && exit 0; }
    made_by 0 "data/$train_set/wav.scp"
    require_values 'true|false' "true or false" streaming
    if [ -n "$pretrained" ]; then training=fine_tune && describe_tuning; fi
    if ! outlives_its_source; then
        asrkit suggest "data/$train_set" "$folder" --units "${bpemode:-$units}" --epochs "$epochs" \
            --language "${language:-}" --streaming "$streaming" ${keep:+--keep true} ${tuning[@]+"${tuning[@]}"}
    fi
    max_nj=$(suggested max_nj)
    if [ -n "$max_nj" ] && [ "$nj" -gt "$max_nj" ]; then
        echo "--nj is lowered to $max_nj, since each decoding job holds the model"
        nj=$max_nj
    fi
    if asks_for_neural_lm; then : "${use_lm:=true}" "${word_ngram_order:=0}"; fi
    : "${units:=$(suggested units)}" "${nbpe:=$(suggested nbpe)}" "${n_average:=$(suggested n_average)}"
    : "${use_lm:=$(suggested use_lm)}" "${word_ngram_order:=$(suggested word_ngram_order)}"
    if [ -n "$teacher_method$labeller" ]; then : "${generations:=0}"; fi # one method is asked for
    : "${teacher_method:=$(suggested teacher_method pseudo_label)}" "${generations:=$(suggested generations 0)}"
    : "${label_share:=$(suggested label_share 0.5)}"
    : "${train_config:=$(config_of $training)}"
    if [ -n "$pretrained" ] && [ "$train_config" != "$folder/$training.yaml" ]; then
        echo "$train_config is used as it is. What fits the memory is in $folder/$training.yaml"
    fi
    : "${fbank_config:=$(config_of fbank)}" "${lm_config:=$(config_of lm)}"
    : "${decode_config:=$(config_of decode)}" "${continue_config:=$(config_of continue)}"
    if [ "$preprocess_config" = suggested ]; then preprocess_config=$(config_of specaug); fi
}

# A fine-tuned model keeps the suggestions that suited the original, once that is gone.
outlives_its_source() {
    [[ -n $pretrained && -z ${reachable_model:-} && $stage -gt 4 && -e $folder/fine_tune.yaml ]]
}

# Fills `tuning` with the options that fit a pretrained model to the machine.
describe_tuning() {
    local set
    tuning=(--pretrained true)
    if [ -z "${reachable_model:-}" ]; then return; fi
    tuning+=(--pretrained-model "$reachable_model" --memory "$memory")
    if [ "$ngpu" -gt 0 ]; then tuning+=(--gpu true); fi
    if ! trains_here; then tuning+=(--here false); fi
    if [ -n "$unlabeled" ]; then tuning+=(--unlabeled-dir "$(as_called "$unlabeled")"); fi
    if [ "$stage" -le 4 ]; then
        tuning+=(--dev-dir "data/$train_dev" --scored-dirs)
        for set in $recog_set; do tuning+=("data/$set"); done
    fi
}

# suggested VARIABLE [IF_NONE]
suggested() { sed -n "s/^$1=//p" "$folder/variables.conf" | grep . || echo "${2:-}"; }

# config_of NAME: the recipe's own, or else the suggested one, if there is either.
config_of() {
    local file
    for file in "conf/$1".{yaml,conf} "$folder/$1.yaml"; do
        if [ -e "$file" ]; then echo "$file" && return; fi
    done
}

asks_for_neural_lm() {
    [ "$use_lm" = true ] || $use_wordlm || $label_with_lm || [ -e conf/lm.yaml ] ||
        [ -n "$lm_config$unpaired_speech$unpaired_text" ] || [[ " $other_methods " == *" cycle "* ]]
}
