"""The largest values that several options share. docs/formats.md lists every limit."""

MAX_LAYERS = 1000
MAX_WIDTH = 65_536  # of a layer, in units or channels
MAX_HEADS = 1024
MAX_KERNEL = 4096  # frames or samples that a convolution spans
MAX_PARAMETERS = 10_000_000_000
MAX_BEAM = 10_000
MAX_JOBS = 100_000
MAX_PROCESSES = 1024  # or threads or GPUs, on one machine
MAX_SAMPLE_RATE = 768_000
