unpaired-batch-frames-in: 5000
unpaired-text-batch-size: 8
