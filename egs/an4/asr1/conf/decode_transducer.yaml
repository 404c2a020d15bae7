# The predictor is a language model already, so the other one gets less weight than with CTC.
beam-size: 10
lm-weight: 0.15
penalty: 0.3
batchsize: 32
