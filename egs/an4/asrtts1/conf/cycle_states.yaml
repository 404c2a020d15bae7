# For a reward that rebuilds a pretrained model's states, and so deserves more trust.
cycle-sampler: nbest
cycle-samples: 8
cycle-weight: 2
cycle-reward-scale: 0.15
unpaired-batch-frames-in: 5000
unpaired-text-batch-size: 8
