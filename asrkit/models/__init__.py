"""Networks: tensors in, tensors out. Parameters carry ESPnet1's names."""
