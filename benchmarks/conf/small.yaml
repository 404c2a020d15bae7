# Small enough for fp16, which a CPU has to emulate.
model-module: conformer
mtlalpha: 0.7
transformer-input-layer: conv2d6
frontend-channels: 8
adim: 32
aheads: 2
elayers: 2
eunits: 64
dunits: 64
use-cnn-module: true
cnn-module-kernel: 9
dropout-rate: 0.05
lsm-weight: 0.1
transformer-length-normalized-loss: false

opt: muon
lr: 2e-2
lr-schedule: cosine
warmup-updates: 30
batch-frames-in: 4000
epochs: 10
patience: 0
