"""The programs on the PATH: `asrkit`, and those with ESPnet1's and Kaldi's names."""
