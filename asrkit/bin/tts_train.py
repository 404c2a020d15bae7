"""Train a multi-speaker TTS on a recogniser's data.json. This is tts_train.py."""

from asrkit.app import tts_training
from asrkit.app.outputs import Outputs, only_added_to, training_directory

OPTIONS, PLUGIN_OPTIONS = tts_training.OPTIONS, tts_training.PLUGIN_OPTIONS
OUTPUTS: Outputs = {"outdir": training_directory, "tensorboard_dir": only_added_to}
INERT = ("debugmode",)
TO_SAVE_MEMORY = "Lower --batch-size or --batch-bins and raise --accum-grad, or lower --max-frames."
plugin_options, run = tts_training.plugin_options, tts_training.train_tts
