"""Encoders: from padded features or waveforms to the frames that a search reads."""
