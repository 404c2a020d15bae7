# The seed model: asr1's, but smaller.
model-module: conformer
mtlalpha: 1.0
transformer-input-layer: conv2d6
transformer-encoder-selfattn-layer-type: none
frontend-channels: 32
adim: 112
elayers: 5
eunits: 224
use-cnn-module: true
cnn-module-kernel: 5
cnn-module-norm: layer
dropout-rate: 0.1

# The rate stays high and a weight average smooths it, so it can train until dev stops improving.
opt: muon
lr: 7e-3
adam-beta2: 0.98
weight-decay: 0.1
warmup-updates: 30
batch-frames-in: 2500
ema-half-life: 50
epochs: 200
patience: 12
early-stop-criterion: validation/teacher/acc
report-interval-iters: 1000
num-save-ctc: 1
