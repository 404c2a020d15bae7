# The cycle's TTS and reward on top of distillation, where an epoch is three hours of labelled speech.
model-module: monotonic
states-per-token: 2
pause-after-token: false
context-layers: 1
reduction-factor: 1
opt: adamw
lr: 3e-2
weight-decay: 0.1
lr-schedule: cosine
warmup-updates: 10
batch-frames-in: 2500
epochs: 2
patience: 0
report-interval-iters: 1000
