"""Decoding as a weighted sum of batched scorers."""
