"""Exports for sherpa-onnx, whose servers, phone and browser builds then run our models."""
