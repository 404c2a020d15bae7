objective: pseudo_label
unlabeled-batch-frames-in: 5000
pseudo-label-lm-weight: 0.8
pseudo-label-penalty: 2.0
