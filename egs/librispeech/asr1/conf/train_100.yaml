# The Conformer that is usual for 100 hours: 12 layers of 256, and a decoder of 6.
model-module: conformer
adim: 256
aheads: 4
elayers: 12
eunits: 1024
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
lr: 2e-3
adam-beta2: 0.98
weight-decay: 1e-6
lr-schedule: inverse_sqrt
warmup-updates: 15000
update-frames-in: 100000
epochs: 70
patience: 0
