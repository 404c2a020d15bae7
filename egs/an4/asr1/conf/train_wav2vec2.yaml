# Only the upper half learns, which leaves a laptop the time for more epochs.
mtlalpha: 1.0
pretrained-frozen-layers: 6
opt: adamw
lr: 2e-4
adam-beta2: 0.98
lr-schedule: cosine
warmup-updates: 40
batch-frames-in: 1400
epochs: 3
patience: 0
keep-snapshots: 1
num-save-ctc: 1
