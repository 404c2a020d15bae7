# Laid over a monotonic TTS, when it rebuilds states that come every 20 ms.
reduction-factor: 1

# Trained for less, its rare words stay vague enough to explain silence, and the cycle inserts them.
lr: 3e-2
batch-frames-in: 2500
epochs: 60
