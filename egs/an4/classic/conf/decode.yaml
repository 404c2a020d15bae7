beam-size: 20
ctc-weight: 1.0
lm-weight: 0.5
penalty: 1.5
batchsize: 32
