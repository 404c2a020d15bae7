cycle-sampler: nbest
cycle-samples: 8
cycle-weight: 2
cycle-reward-scale: 0.03
unpaired-batch-frames-in: 5000
unpaired-text-batch-size: 8
