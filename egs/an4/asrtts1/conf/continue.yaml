# Laid over the seed model's config for the control and the cycles alike.
opt: muon
lr: 7e-3
lr-schedule: cosine
warmup-updates: 20
epochs: 36
patience: 0
ema-half-life: 50
