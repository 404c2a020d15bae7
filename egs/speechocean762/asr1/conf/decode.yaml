beam-size: 10
ctc-weight: 1.0
batchsize: 32
