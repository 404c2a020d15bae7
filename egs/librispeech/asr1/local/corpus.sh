# shellcheck shell=bash disable=SC2034,SC2154
# Stages -1 and 0, and the choice of recog_set.

datadir=downloads # holds LibriSpeech/, or gets its parts; $ASRKIT_CORPORA is searched next
data_url=https://www.openslr.org/resources # has the corpus under 12/, and its mini set under 31/
openslr_url=$data_url

# A copy that is already here is used as it is, even if it lacks some dev or test parts.
fetch_and_prepare_librispeech() {
    local part copy
    copy=$(corpus_folder "$datadir" LibriSpeech)
    if [ -d "$copy" ]; then
        dev_parts=$(parts_present "$dev_parts") test_parts=$(parts_present "$test_parts")
    fi
    recog_set="${dev_parts:-$train_dev} $test_parts"
    recog_set=${recog_set//-/_}

    if in_stage -1 "download"; then
        for part in $train_parts $dev_parts $test_parts; do fetch_part "$part"; done
    fi
    if in_stage 0 "data directories"; then
        prepare_set "$train_set" "$train_parts"
        for part in $dev_parts $test_parts; do prepare_set "${part//-/_}" "$part"; done
        if [ -n "$dev_parts" ]; then prepare_set "$train_dev" "$dev_parts"; else hold_out_dev; fi
    fi
}

parts_present() {
    local part present=()
    for part in $1; do
        if [ -d "$copy/$part" ]; then present+=("$part"); else echo "$copy has no $part" >&2; fi
    done
    echo "${present[*]:-}"
}

folder_of() {
    if [ -d "$copy/$1" ]; then printf '%s\n' "$copy/$1"; else printf '%s\n' "$(as_called "$datadir")/$1/$1"; fi
}

fetch_part() {
    local resource=12 folder checksum=''
    folder=$(folder_of "$1")
    case $1 in train-clean-5 | dev-clean-2) resource=31 ;; esac
    if [ "$data_url" = "$openslr_url" ]; then checksum=$(checksum_of "$1"); fi
    [ -d "$folder" ] ||
        asrkit download --checksum "$checksum" "$data_url/$resource/$1.tar.gz" "${folder%/*}"
}

checksum_of() {
    case $1 in
    dev-clean) echo md5:42e2234ba48799c1f50f24a7926300a1 ;;
    dev-other) echo md5:c8d0bcc9cca99d4f8b62fcc847357931 ;;
    test-clean) echo md5:32fa31d27d2e1cad72775fee3f4849a9 ;;
    test-other) echo md5:fb5a50374b501bb3bac4815ee91d3135 ;;
    train-clean-100) echo md5:2a93770f6d5c6c964bc36631d331a522 ;;
    train-clean-360) echo md5:c0e676e450a7ff2f54aeade5171606fa ;;
    train-other-500) echo md5:d1a0fd59409feb2c614ce4d30c387708 ;;
    dev-clean-2) echo md5:6d7ab67ac6a1d2c993d050e16d61080d ;;
    train-clean-5) echo md5:5df7d4e78065366204ca6845bb08f490 ;;
    esac
}

# prepare_set SET PARTS
prepare_set() {
    local part folders=()
    for part in $2; do folders+=("$(folder_of "$part")"); done
    made_by -1 "${folders[@]}"
    python3 local/prepare_data.py "data/$1" "${folders[@]}"
}

hold_out_dev() {
    echo "There is no dev part, so some of the training set is held out."
    asrkit data split "data/$train_set" data/local/split --test 0 --dev 0.2
    rm -rf "data/$train_set" "data/$train_dev"
    mv data/local/split/train "data/$train_set"
    mv data/local/split/dev "data/$train_dev"
}
