unpaired-batch-frames-in: 5000
unpaired-text-batch-size: 8
cycle-lm-weight: 5

# The unbiased gradient. Its costs are for each frame and so small: speech weighs 3, and text 0.15.
cycle-scale-advantages: false
cycle-weight: 3.15
cycle-alpha: 0.9524
