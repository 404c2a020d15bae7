"""Train a UnivNet vocoder, which turns a recogniser's or a TTS's filterbanks into waveforms."""

from asrkit.app import vocoder_training

OPTIONS, run = vocoder_training.OPTIONS, vocoder_training.train_vocoder
TO_SAVE_MEMORY = "Lower --batch-size and raise --accum-grad, or lower --segment-frames."
