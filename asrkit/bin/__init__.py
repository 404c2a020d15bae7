"""A module for each command. `main` lists them, and `in_chainer` is asr-train as a function."""
