"""Hybrid CTC/attention recognisers, over any encoder."""
