# Laid over the seed model's config for the control, the teacher methods and the oracle alike.
opt: muon
lr: 4e-3
weight-decay: 0.2
lr-schedule: cosine
warmup-updates: 20
epochs: 56
patience: 0
ema-half-life: 150

# What the seed's config may have said about these no longer applies.
ema-decay: null
enc-init: null
dec-init: null
max-updates: 0
