"""The files that Kaldi and ESPnet1 users keep. Nothing here imports torch."""
