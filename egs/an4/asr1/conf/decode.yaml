beam-size: 20
ctc-weight: 1.0
lm-weight: 1.0
penalty: 3.0
batchsize: 32
