# Laid over the seed model's config for the control, the teacher methods and the oracle alike.
opt: muon
lr: 4e-3
lr-schedule: cosine
warmup-updates: 20
epochs: 24
patience: 0
ema-half-life: 50

# What the seed's config may have said about these no longer applies.
ema-decay: null
enc-init: null
dec-init: null
max-updates: 0
