# A small Conformer with CTC alone. On 38 minutes of speech a decoder is too slow to learn its
# alignment, and the language model supplies the spelling instead.
model-module: conformer
mtlalpha: 1.0
transformer-input-layer: conv2d6
frontend-channels: 32
adim: 128
aheads: 4
elayers: 4
eunits: 256
transformer-encoder-pos-enc-layer-type: rotary
use-cnn-module: true
cnn-module-kernel: 7
dropout-rate: 0.1
transformer-attn-dropout-rate: 0.0

# Muon leaves CTC's all-blank plateau several times sooner than Adam.
opt: muon
lr: 8e-3
adam-beta2: 0.98
weight-decay: 0.2
lr-schedule: cosine
warmup-updates: 50
batch-frames-in: 5000
epochs: 46
patience: 0
report-interval-iters: 1000
