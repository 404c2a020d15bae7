"""Adapters to an installed Chainer. Nothing else in asrkit needs it."""
