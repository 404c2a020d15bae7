# A small Conformer with CTC alone, much as in ../asr1. An epoch is three copies of the data.
model-module: conformer
mtlalpha: 1.0
transformer-input-layer: conv2d6
transformer-encoder-selfattn-layer-type: none
frontend-channels: 16
adim: 128
elayers: 6
eunits: 256
use-cnn-module: true
cnn-module-kernel: 5
cnn-module-norm: layer
dropout-rate: 0.1

opt: muon
lr: 7e-3
adam-beta2: 0.98
weight-decay: 0.1
lr-schedule: cosine
warmup-updates: 50
batch-frames-in: 5000
epochs: 12
patience: 0
report-interval-iters: 1000
