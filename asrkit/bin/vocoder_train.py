"""Train a UnivNet vocoder, which turns a recogniser's or a TTS's filterbanks into waveforms."""

from asrkit.app import vocoder_training
from asrkit.app.outputs import Outputs, only_added_to, training_directory

OPTIONS, run = vocoder_training.OPTIONS, vocoder_training.train_vocoder
OUTPUTS: Outputs = {"outdir": training_directory, "tensorboard_dir": only_added_to}
TO_SAVE_MEMORY = "Lower --batch-size and raise --accum-grad, or lower --segment-frames."
