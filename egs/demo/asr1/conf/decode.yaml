beam-size: 8
ctc-weight: 0.6
lm-weight: 0.5
penalty: 0.5
batchsize: 32
