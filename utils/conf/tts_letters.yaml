# Laid over a monotonic TTS for words, when it reads letters or phonemes.
states-per-token: 2
pause-after-token: false
context-layers: 1
lr: 3e-2
batch-frames-in: 2500
epochs: 60
