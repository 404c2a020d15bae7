"""Train an RNN or Transformer language model. This is lm_train.py."""

from asrkit.app import lm_training
from asrkit.app.outputs import Outputs, only_added_to, training_directory

OPTIONS = lm_training.OPTIONS
OUTPUTS: Outputs = {"outdir": training_directory, "tensorboard_dir": only_added_to}
INERT = ("debugmode", "dump-hdf5-path")
TO_SAVE_MEMORY = "Lower --batchsize or --maxlen and raise --accum-grad, or cut the longest lines."
run = lm_training.train_lm
