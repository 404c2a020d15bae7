objective: mean_teacher
unlabeled-batch-frames-in: 5000
consistency-weight: 3000
consistency-rampup-ends: 2
