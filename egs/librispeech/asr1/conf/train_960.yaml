# The large Conformer of ESPnet's LibriSpeech recipes: 12 layers of 512, and a decoder of 6.
model-module: conformer
adim: 512
aheads: 8
elayers: 12
eunits: 2048
dlayers: 6
dunits: 2048
transformer-encoder-pos-enc-layer-type: rel_pos
transformer-encoder-selfattn-layer-type: rel_selfattn
rel-pos-type: latest
macaron-style: true
use-cnn-module: true
cnn-module-kernel: 31
dropout-rate: 0.1

mtlalpha: 0.3
lsm-weight: 0.1
transformer-length-normalized-loss: false

opt: adam
lr: 1.5e-3
adam-beta2: 0.98
weight-decay: 1e-6
lr-schedule: inverse_sqrt
warmup-updates: 25000
update-frames-in: 200000
epochs: 50
patience: 0
