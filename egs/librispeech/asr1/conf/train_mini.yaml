# A small hybrid Conformer, for five hours of speech.
model-module: conformer
frontend-channels: 32
adim: 144
aheads: 4
elayers: 6
eunits: 576
dlayers: 2
dunits: 576
transformer-encoder-pos-enc-layer-type: rotary
use-cnn-module: true
cnn-module-kernel: 15
cnn-module-norm: layer
dropout-rate: 0.1

mtlalpha: 0.5
lsm-weight: 0.1
transformer-length-normalized-loss: false

opt: muon
lr: 4e-3
adam-beta2: 0.98
weight-decay: 0.1
lr-schedule: cosine
warmup-updates: 200
batch-frames-in: 10000
epochs: 40
patience: 0
