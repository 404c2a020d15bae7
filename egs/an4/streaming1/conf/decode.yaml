chunk-size: 4
beam-size: 10
ctc-weight: 1.0
lm-weight: 0.5
penalty: 1.5
batchsize: 32
