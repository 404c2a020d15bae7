"""For code that was written for ESPnet1, apex or Chainer. `espnet1` and `amp` are public."""
