# train_ctc.yaml for longer, and on two views of each utterance. It is quickest with bfloat16.
model-module: conformer
mtlalpha: 1.0
transformer-input-layer: conv2d6
transformer-encoder-selfattn-layer-type: none
frontend-channels: 32
adim: 128
elayers: 6
eunits: 256
use-cnn-module: true
cnn-module-kernel: 5
cnn-module-norm: layer
dropout-rate: 0.1
pack-sequences: true
train-dtype: auto

objective: cr_ctc
cr-ctc-warmup-updates: 500

opt: muon
lr: 7e-3
adam-beta2: 0.98
weight-decay: 0.1
lr-schedule: cosine
warmup-updates: 50
batch-frames-in: 5000
epochs: 120
patience: 0
report-interval-iters: 1000
