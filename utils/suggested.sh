# shellcheck shell=bash disable=SC2034,SC2154
# For a recipe that cannot know its data beforehand. Source it after asr_stages.sh.

units='' nbpe='' n_average='' use_valbest_average=false
fbank_config='' train_config='' lm_config='' decode_config='' continue_config=''
preprocess_config=suggested

# Call it once the training set exists. A flag wins over a file in conf/, and that over a suggestion.
take_suggestions() {
    local name folder=data/suggested/$train_set
    [ "$stop_stage" -ge 1 ] || exit 0
    made_by 0 "data/$train_set/wav.scp"
    asrkit suggest "data/$train_set" "$folder" --units "${bpemode:-$units}" --epochs "$epochs" \
        ${pretrained:+--pretrained true}
    # shellcheck source=/dev/null
    . "$folder/variables.conf"
    if [ "$preprocess_config" = suggested ]; then preprocess_config=$(own_or_suggested specaug); fi
    if [ -n "$pretrained" ]; then : "${train_config:=$(own_or_suggested fine_tune)}"; fi
    for name in fbank train lm decode continue; do
        local variable=${name}_config
        printf -v "$variable" %s "${!variable:-$(own_or_suggested "$name")}"
    done
}

own_or_suggested() {
    local file
    for file in "conf/$1.yaml" "conf/$1.conf" "$folder/$1.yaml"; do
        if [ -e "$file" ]; then echo "$file" && return; fi
    done
}
