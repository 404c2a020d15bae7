# A Conformer of convolutions alone, with self-conditioned CTC over characters.
model-module: conformer
mtlalpha: 1.0
transformer-input-layer: conv2d
transformer-encoder-selfattn-layer-type: none
frontend-channels: 32
adim: 160
elayers: 8
eunits: 320
use-cnn-module: true
cnn-module-kernel: 11
cnn-module-norm: layer
dropout-rate: 0.1
pack-sequences: true
intermediate-ctc-layer: 3,5
intermediate-ctc-weight: 0.4
self-conditioning: true

opt: muon
lr: 6e-3
adam-beta2: 0.98
weight-decay: 0.1
lr-schedule: cosine
warmup-updates: 50
batch-frames-in: 8000
epochs: 48
patience: 0
train-dtype: auto
