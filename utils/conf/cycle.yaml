unpaired-batch-frames-in: 5000
unpaired-text-batch-size: 8
cycle-scale-advantages: false
cycle-weight: 3.15
cycle-alpha: 0.9524
cycle-lm-weight: 5
