"""Train an RNN or Transformer language model. This is lm_train.py."""

from asrkit.app import lm_training

OPTIONS = lm_training.OPTIONS
INERT = ("debugmode", "dump-hdf5-path")
run = lm_training.train_lm
