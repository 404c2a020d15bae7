beam-size: 30
ctc-weight: 1.0
ctc-prior-scale: 0.5
word-ngram-weight: 1.2
word-bonus: 0
batchsize: 32
