model-module: transformer
mtlalpha: 1.0
transformer-normalize-before: false
transformer-input-layer: conv2d6
frontend-channels: 16
adim: 48
aheads: 2
elayers: 24
eunits: 96

opt: adam
lr: 4e-3
adam-beta2: 0.98
lr-schedule: cosine
warmup-updates: 30
batch-frames-in: 2000
epochs: 10
patience: 0
