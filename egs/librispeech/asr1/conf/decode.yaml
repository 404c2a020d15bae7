beam-size: 20
ctc-weight: 0.4
lm-weight: 0.4
batchsize: 4
