"""Reading audio: containers, decoders, tracks and waveforms."""
