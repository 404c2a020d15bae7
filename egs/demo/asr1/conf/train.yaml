# A very small hybrid CTC/attention Conformer.
model-module: conformer
mtlalpha: 0.7
transformer-input-layer: conv2d6
frontend-channels: 16
adim: 64
aheads: 2
elayers: 3
eunits: 128
dlayers: 1
dunits: 128
use-cnn-module: true
cnn-module-kernel: 9
lsm-weight: 0.1
transformer-length-normalized-loss: false

opt: muon
lr: 1e-2
adam-beta2: 0.98
weight-decay: 0.1
lr-schedule: cosine
warmup-updates: 30
batch-frames-in: 3000
epochs: 14
patience: 0
report-interval-iters: 1000
