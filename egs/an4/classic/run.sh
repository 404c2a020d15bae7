#!/usr/bin/env bash
# AN4 as an ESPnet1 recipe would have it: every step is spelt out, under Kaldi's and ESPnet1's
# names. Only path.sh and the links utils and steps tie it to asrkit, and in a copy elsewhere
# `asrkit adopt` makes those. Run it from this directory.
# shellcheck disable=SC2154 # cmd.sh sets the launchers
. ./path.sh || exit 1
. ./cmd.sh || exit 1

backend=pytorch
stage=-1
stop_stage=100
ngpu=0
nj=2
verbose=0
resume=
tag=

datadir=${ASRKIT_CORPORA:-downloads} # holds an4/, or gets it
data_url=https://github.com/cmusphinx/an4/archive/b567d132f43304e70a2b2eca6077f22255311812.tar.gz
pinned_url=$data_url
checksum=content:8b0b944302bdb16cd2bb7a270ba951f6851ebf772b6752420fbce95b667bda6b
dev_size=100
speeds="0.9 1.0 1.1"
do_delta=false

bpemode=bpe # or unigram; empty for characters
nbpe=300
use_wordlm=false # with characters: a word LM instead of one over the units
lm_vocabsize=100

preprocess_config=conf/specaug.yaml
train_config=conf/train.yaml
lm_config=conf/lm.yaml
decode_config=conf/decode.yaml
n_average=3

. utils/parse_options.sh || exit 1
set -euo pipefail

train_set=train_sp
train_dev=dev
recog_set="dev test"

if [ "$stage" -le -1 ] && [ "$stop_stage" -ge -1 ] && [ ! -d "$datadir/an4" ]; then
    echo "stage -1: download"
    [ "$data_url" = "$pinned_url" ] || checksum=
    asrkit download --checksum "$checksum" "$data_url" "$datadir/an4"
fi

if [ "$stage" -le 0 ] && [ "$stop_stage" -ge 0 ]; then
    echo "stage 0: data directories"
    local/data_prep.sh "$datadir/an4" train data/train_all
    local/data_prep.sh "$datadir/an4" test data/test
    utils/subset_data_dir.sh --first data/train_all "$dev_size" data/$train_dev
    utils/filter_scp.pl --exclude data/$train_dev/text data/train_all/text >data/train_ids
    utils/subset_data_dir.sh --utt-list data/train_ids data/train_all data/train

    copies=()
    for speed in $speeds; do
        utils/perturb_data_dir_speed.sh "$speed" data/train "data/train_$speed"
        copies+=("data/train_$speed")
    done
    utils/combine_data.sh --extra-files utt2uniq data/${train_set}_org "${copies[@]}"
fi

if [ "$stage" -le 1 ] && [ "$stop_stage" -ge 1 ]; then
    echo "stage 1: features"
    for x in ${train_set}_org $recog_set; do
        steps/make_fbank_pitch.sh --cmd "$train_cmd" --nj "$nj" --write_utt2num_frames true \
            "data/$x" "exp/make_fbank/$x" fbank
        utils/fix_data_dir.sh "data/$x"
    done
    remove_longshortdata.sh --maxframes 3000 --maxchars 400 data/${train_set}_org data/$train_set
    compute-cmvn-stats scp:data/$train_set/feats.scp data/$train_set/cmvn.ark
    for x in $train_set $recog_set; do
        dump.sh --cmd "$train_cmd" --nj "$nj" --do_delta "$do_delta" "data/$x/feats.scp" \
            data/$train_set/cmvn.ark "exp/dump_feats/$x" "dump/$x/delta$do_delta"
    done
fi

if [ -n "$bpemode" ]; then
    units=$bpemode$nbpe
    bpecode=data/lang_char/${train_set}_$units.model
    tokenize() { spm_encode --model="$bpecode" --output_format=piece; }
else
    units=char
    bpecode=
    tokenize() { text2token.py -n 1 | cut -f 2- -d " "; }
fi
dict=data/lang_char/${train_set}_${units}_units.txt
json=delta$do_delta/data_$units.json

if [ "$stage" -le 2 ] && [ "$stop_stage" -ge 2 ]; then
    echo "stage 2: dictionary and data.json"
    mkdir -p data/lang_char
    cut -s -f 2- -d " " data/train/text >data/lang_char/input.txt
    if [ -n "$bpemode" ]; then
        spm_train --input=data/lang_char/input.txt --vocab_size="$nbpe" --model_type="$bpemode" \
            --model_prefix="${bpecode%.model}" --character_coverage=1.0
    fi
    echo "<unk> 1" >"$dict"
    tokenize <data/lang_char/input.txt | tr " " "\n" | sort -u | awk 'NF { print $1, ++n + 1 }' >>"$dict"
    for x in $train_set $recog_set; do
        data2json.sh --feat "dump/$x/delta$do_delta/feats.scp" --bpecode "$bpecode" \
            "data/$x" "$dict" >"dump/$x/$json"
    done
fi

if $use_wordlm; then
    lm_units=word$lm_vocabsize lm_flag=--word-rnnlm
    tokenize() { cat; }
else
    lm_units=$units lm_flag=--rnnlm
fi
lmexpdir=exp/train_rnnlm_${backend}_$(basename "${lm_config%.*}")_$lm_units

if [ "$stage" -le 3 ] && [ "$stop_stage" -ge 3 ]; then
    echo "stage 3: language model"
    lmdatadir=data/local/lm_train_$lm_units lmdict=$dict
    mkdir -p "$lmdatadir"
    cut -s -f 2- -d " " data/train/text | tokenize >"$lmdatadir/train.txt"
    cut -s -f 2- -d " " data/$train_dev/text | tokenize >"$lmdatadir/valid.txt"
    if $use_wordlm; then
        lmdict=$lmdatadir/wordlist.txt
        text2vocabulary.py -s "$lm_vocabsize" -o "$lmdict" "$lmdatadir/train.txt"
    fi
    $cuda_cmd --gpu "$ngpu" "$lmexpdir/train.log" \
        lm_train.py --config "$lm_config" --ngpu "$ngpu" --backend "$backend" --verbose 1 \
        --outdir "$lmexpdir" --dict "$lmdict" \
        --train-label "$lmdatadir/train.txt" --valid-label "$lmdatadir/valid.txt"
fi

expdir=exp/${train_set}_${backend}_${tag:-$(basename "${train_config%.*}")_$units}

if [ "$stage" -le 4 ] && [ "$stop_stage" -ge 4 ]; then
    echo "stage 4: training; see $expdir/train.log"
    $cuda_cmd --gpu "$ngpu" "$expdir/train.log" \
        asr_train.py --config "$train_config" --preprocess-conf "$preprocess_config" \
        --ngpu "$ngpu" --backend "$backend" --outdir "$expdir/results" --debugmode 1 \
        --dict "$dict" --debugdir "$expdir" --minibatches 0 --verbose "$verbose" --resume "$resume" \
        --train-json "dump/$train_set/$json" --valid-json "dump/$train_dev/$json"
fi

if [ "$stage" -le 5 ] && [ "$stop_stage" -ge 5 ]; then
    echo "stage 5: decoding"
    recog_model=model.loss.best
    if [[ $(get_yaml.py "$train_config" model-module) == *former* ]]; then
        recog_model=model.last$n_average.avg.best
        average_checkpoints.py --backend "$backend" --snapshots "$expdir"/results/snapshot.ep.* \
            --out "$expdir/results/$recog_model" --num "$n_average"
    fi
    for x in $recog_set; do
        decode_dir=$expdir/decode_${x}_$(basename "${decode_config%.*}")_$lm_units
        splitjson.py --parts "$nj" "dump/$x/$json"
        $decode_cmd "JOB=1:$nj" "$decode_dir/log/decode.JOB.log" \
            asr_recog.py --config "$decode_config" --ngpu 0 --backend "$backend" \
            --recog-json "dump/$x/delta$do_delta/split${nj}utt/data_$units.JOB.json" \
            --result-label "$decode_dir/data.JOB.json" --model "$expdir/results/$recog_model" \
            "$lm_flag" "$lmexpdir/rnnlm.model.best"
        score_sclite.sh --wer true --bpe "${bpemode:+$nbpe}" --bpemodel "$bpecode" "$decode_dir" "$dict"
    done
fi
