# Laid over a monotonic TTS for words, when it reads phonemes.
states-per-token: 2
pause-after-token: false
