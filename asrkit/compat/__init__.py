"""Adapters to an installed ESPnet1 or Chainer. Nothing else in asrkit needs either."""
