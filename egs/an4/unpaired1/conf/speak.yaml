voices: piper:en_US-ljspeech-medium, piper:en_US-john-medium, espeak:en-us
copies: 3
respellings: conf/respellings.txt
pause-share: 0.35
reverb-share: 0.1
