# The paper's UnivNet-c16, for a CPU: with narrow discriminators that join late, and a high rate.
channels: 16
spectrogram-channels: 8
period-channels: 8
discriminator-start: 3000
discriminator-lr: 2e-4

opt: adam
lr: 2e-3
adam-beta1: 0.8
adam-beta2: 0.99
lr-schedule: cosine
warmup-updates: 50
batch-size: 8
segment-frames: 40
epochs: 32
