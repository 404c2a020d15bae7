"""Train an RNN or Transformer language model. This is lm_train.py."""

from asrkit.app import lm_training

OPTIONS = lm_training.OPTIONS
INERT = ("debugmode", "dump-hdf5-path")
TO_SAVE_MEMORY = "Lower --batchsize or --maxlen and raise --accum-grad, or cut the longest lines."
run = lm_training.train_lm
