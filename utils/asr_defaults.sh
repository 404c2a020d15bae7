# shellcheck shell=bash disable=SC2034
# The variables of every ASR recipe. Each is a flag of run.sh, and a recipe may change its default.

stage=-1            # the first stage to run
stop_stage=100      # the last stage to run
ngpu=               # GPUs for training, on each node; else one, if jobs run here and there is one
decode_ngpu=        # GPUs for decoding and labelling, a job on each; else those of training, if jobs run here
num_nodes=1         # machines that train the recogniser, under Slurm
nj=2                # parallel jobs for features and decoding
pick=all            # which jobs to run: all, or failed for only those that have not succeeded
allow_stale=false   # go on, with a warning, though an input has changed since its stage
overwrite=false     # replace files that the recipe did not write, or that were changed since
dumpdir=dump        # where the normalised features and data.json go
tag=                # names the experiment, instead of its configs
seed=               # the random seed of training, instead of the config's
seeds=              # several, as in "1 2 3": stage 4 on is run for each, and then gives their mean
epochs=             # stage 4's epochs, instead of the config's; also the most for a study's runs
resume=             # a snapshot to go on from, or auto for the newest
N=0                 # train on only so many batches, if above 0
verbose=0           # 1 logs more
backend=pytorch     # accepts only pytorch, which is part of ESPnet1's directory names
debugmode=1         # accepted for ESPnet1's sake, with no effect

fbank_config=conf/fbank.conf         # Kaldi's filterbank options
speed_perturb=                       # speeds of the training set's copies, as in "0.9 1.0 1.1"
do_delta=false                       # append delta features
on_the_fly=false                     # compute features as audio is loaded, and dump none
preprocess_config=conf/specaug.yaml  # the data augmentation
train_config=conf/train.yaml         # the model and its training
decode_config=conf/decode.yaml       # the beam search and its weights
pretrained=                          # the model to fine-tune: Whisper, Parakeet or another CTC model of transformers
score_original=false                 # also score the --pretrained model as it is, and compare
keep=                                # other speech, with or without transcripts, that --pretrained must go on recognising
model_module=                        # your own model's class, as file.py:Class

units=char          # the tokens: char, word, bpe or unigram
bpemode=            # ESPnet1's way to say --units bpe or unigram
nbpe=100            # how many word pieces, for bpe and unigram
nlsyms=             # a file of symbols never to split, such as <noise>

commands=            # sentences, one a line, to learn from synthetic speech as well
new_words=           # words or phrases, one a line, to learn from synthetic sentences that hold them
spoken_copies=40     # how often each of --commands and --new-words is said
spoken_transcripts=0 # also train on so many synthetic copies of each transcript
voices=              # the synthetic voices, as asrkit speak takes them; else eSpeak NG's
speak_config=        # further options of asrkit speak, such as its noises or respellings

use_lm=true                  # train a language model, and decode with it
lm_config=conf/lm.yaml       # the language model and its training
lm_text=                     # more text for the language model, a sentence a line and no ids
lmtag=                       # names the language model, instead of its config
lm_resume=                   # the language model's snapshot to go on from, or auto
lang_model=rnnlm.model.best  # the language model's weights to decode with, unless they are averaged
lm_n_average=0               # average so many of the language model's snapshots
use_lm_valbest_average=false # average the language model's best snapshots on dev, not its last
use_wordlm=false             # use a word language model, which looks ahead over characters or pieces
lm_vocabsize=65000           # how many words the word language model knows
word_ngram_order=0           # if above 0, estimate a word n-gram of this order, and decode with it
word_ngram=                  # your own word n-gram to decode with instead: ARPA, or KenLM's binary
word_list=                   # recognise only these words: a list, words.txt or lexicon.txt

n_average=10             # decode the average of so many snapshots; 0 for model.acc.best
use_valbest_average=true # average the best snapshots by validation accuracy, not the last
recog_model=             # a file in results/ to decode, instead of an average
recog_part=model         # what to decode: model, or teacher for the weight average that ema-decay keeps

unlabeled=                               # a data directory with no text; adds stages 6 to 11
teacher_method=pseudo_label              # how to learn from --unlabeled: pseudo_label, mean_teacher, ict or none
other_methods=                           # further methods to run beside --teacher-method, which may include cycle
labeller=                                # a model that labels the untranscribed speech once, for one more run
generations=0                            # self-training: so many times, label --unlabeled with the latest model and learn that
label_share=0.5                          # the share of the labels to keep, the surest first
label_with_lm=false                      # pseudo_label labels with the LM, not greedily
continue_config=utils/conf/continue.yaml # what changes when training goes on from the seed model
oracle=                                  # a data directory with all the speech and its transcripts
oracle_config=                           # what changes further for the oracle
distil=false                             # stage 12 teaches the best model's labels to a small streaming one, for sherpa-onnx
study_n_average=3                        # each continued run decodes the mean of its best teachers
study_scores_last=false                  # also score each run's last snapshot, which dev has not chosen
study_keeps_snapshots=false              # keep a study's snapshots once its models are packed

unpaired_speech=                   # for the ASR-TTS cycle, a data directory with no text; adds stages 6 to 11
unpaired_text=                     # for the cycle, sentences in Kaldi's text format; adds stages 6 to 11
modes=                             # the cycle's modes to run, of speech, text and both; else all that have data
cycle_config=utils/conf/cycle.yaml # the cycle's own settings
tts_config=utils/conf/tts.yaml     # the TTS and its training
xvector_scp=                       # speaker embeddings; without them, the speech gives its own
reward_lexicon=                    # a pronunciation dictionary, with which the cycle's reward reads phonemes
reward_states=                     # a model whose states the reward rebuilds, or seed for the recogniser's own
reward_layer=0                     # the layer of --reward-states, from 1; 0 is its last
reward_config=                     # the reward's TTS, if not --tts-config with the changes that those two need

vocoder_config= # in a TTS recipe, a vocoder and its training; adds stages 6 and 7
