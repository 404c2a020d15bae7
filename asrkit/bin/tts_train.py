"""Train a multi-speaker TTS on a recogniser's data.json. This is tts_train.py."""

from asrkit.app import tts_training

OPTIONS, PLUGIN_OPTIONS = tts_training.OPTIONS, tts_training.PLUGIN_OPTIONS
INERT = ("debugmode",)
TO_SAVE_MEMORY = "Lower --batch-size or --batch-bins and raise --accum-grad, or lower --max-frames."
plugin_options, run = tts_training.plugin_options, tts_training.train_tts
