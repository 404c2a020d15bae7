# A small monotonic TTS for word units. For characters, a recipe lays tts_letters.yaml over it.
model-module: monotonic
states-per-token: 8
pause-after-token: true
context-layers: 0
opt: adamw
lr: 1e-2
weight-decay: 0.1
lr-schedule: cosine
warmup-updates: 10
batch-frames-in: 5000
epochs: 30
patience: 0
report-interval-iters: 1000
