"""The recognisers that ESPnet2 has trained, run by our own networks."""
