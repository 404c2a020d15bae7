"""The transducer: an encoder, a predictor and a joint network."""
