"""Train a recogniser. This is asr_train.py."""

from asrkit.app import asr_training
from asrkit.app.outputs import Outputs, only_added_to, training_directory

OPTIONS, PLUGIN_OPTIONS = asr_training.OPTIONS, asr_training.PLUGIN_OPTIONS
OUTPUTS: Outputs = {"outdir": training_directory, "tensorboard_dir": only_added_to}
INERT = asr_training.INERT
TO_SAVE_MEMORY = (
    "Lower --batch-size, --batch-bins or --batch-frames-in and raise --accum-grad, "
    "or lower --max-frames."
)
plugin_options, unchosen_options = asr_training.plugin_options, asr_training.unchosen_options
run = asr_training.train_asr
