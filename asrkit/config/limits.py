"""The largest values that several options share. docs/limits.md lists every limit."""

MOST_LAYERS = 1000
MOST_WIDTH = 65_536  # of a layer, in units or channels
MOST_HEADS = 1024
MOST_KERNEL = 4096  # frames or samples that a convolution spans
MOST_PARAMETERS = 10_000_000_000
MOST_BEAM = 10_000
MOST_JOBS = 100_000
MOST_PROCESSES = 1024  # or threads or GPUs, on one machine
MOST_SAMPLE_RATE = 768_000
