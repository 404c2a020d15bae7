# The seed model: asr1's, but smaller. Its rate stays high and a weight average smooths it, so that
# it can train until dev stops improving.
model-module: conformer
mtlalpha: 1.0
transformer-input-layer: conv2d6
frontend-channels: 24
adim: 96
aheads: 2
elayers: 3
eunits: 192
transformer-encoder-pos-enc-layer-type: rotary
use-cnn-module: true
cnn-module-kernel: 7
dropout-rate: 0.1
transformer-attn-dropout-rate: 0.0

opt: muon
lr: 8e-3
adam-beta2: 0.98
weight-decay: 0.2
warmup-updates: 30
batch-frames-in: 2500
ema-half-life: 50
epochs: 150
patience: 10
early-stop-criterion: validation/teacher/acc
report-interval-iters: 1000
num-save-ctc: 1
