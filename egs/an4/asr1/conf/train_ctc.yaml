# A small Conformer with CTC alone, over whole words. On 38 minutes of speech a decoder is too slow
# to learn its alignment, and the encoder does better with its convolutions than with self-attention.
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

# Muon leaves CTC's all-blank plateau several times sooner than Adam.
opt: muon
lr: 7e-3
adam-beta2: 0.98
weight-decay: 0.1
lr-schedule: cosine
warmup-updates: 50
batch-frames-in: 5000
epochs: 60
patience: 0
report-interval-iters: 1000
