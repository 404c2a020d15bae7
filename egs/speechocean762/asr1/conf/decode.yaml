beam-size: 80
ctc-weight: 1.0
ctc-prior-scale: 0.7
word-ngram-weight: 1.2
word-bonus: 0
batchsize: 32
