# The CTC branch rescores the beam. The two together err less than either.
chunk-size: 4
beam-size: 20
ctc-weight: 0.5
lm-weight: 0.45
penalty: 1.5
batchsize: 32
