# Laid over a monotonic TTS, when it rebuilds states that come every 20 ms.
reduction-factor: 1
