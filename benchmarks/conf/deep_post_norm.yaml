model-module: transformer
mtlalpha: 1.0
transformer-normalize-before: false
transformer-input-layer: conv2d6
frontend-channels: 16
adim: 64
aheads: 2
elayers: 18
eunits: 128

opt: adam
lr: 1e-3
adam-beta2: 0.98
warmup-updates: 100
batch-frames-in: 2000
epochs: 24
patience: 0
