beam-size: 10
ctc-weight: 1.0
lm-weight: 1
penalty: 0.5
batchsize: 4
