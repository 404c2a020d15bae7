beam-size: 10
ctc-weight: 1.0
