objective: pseudo_label
unlabeled-batch-frames-in: 5000
pseudo-label-weight: 1.5
pseudo-label-confidence: 0.7
pseudo-label-balance: 0.02
