# Laid over the seed model's config for the control, the teacher, the cycle and the oracle alike.
opt: muon
lr: 4e-3
weight-decay: 0.2
lr-schedule: cosine
warmup-updates: 20
epochs: 10
patience: 0
ema-half-life: 100
