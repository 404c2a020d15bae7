# train.yaml with a transducer. Its CTC branch helps it learn, and rescores its beam.
model-module: conformer_transducer
transformer-input-layer: conv2d6
transformer-encoder-selfattn-layer-type: none
frontend-channels: 32
adim: 128
elayers: 6
eunits: 256
use-cnn-module: true
cnn-module-kernel: 7
cnn-module-norm: layer
dropout-rate: 0.1
chunk-sizes: 4,4,8,0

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
delay-penalty: -0.02 # or it says a word before it has heard enough of it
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
epochs: 90
patience: 0
report-interval-iters: 1000
