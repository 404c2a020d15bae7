# train_ctc.yaml with a transducer. Its CTC branch helps it learn, and rescores its beam.
model-module: conformer_transducer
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

# On so little speech a predictor learns to guess the words, so it is told little.
dtype: stateless
context-size: 1
dropout-rate-decoder: 0.3
dec-embed-dim: 32
dunits: 64
dropout-rate-embed-decoder: 0.2
joint-dim: 128
joint-activation-type: relu
monotonic-transducer: true
transducer-weight: 0.5
use-ctc-loss: true
ctc-loss-weight: 1.0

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
