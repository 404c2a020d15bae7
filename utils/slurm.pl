#!/usr/bin/env python3
"""Run jobs under Slurm, with the command line, config and logs of Kaldi's slurm.pl.

    slurm.pl [options] [JOB=1:N] <log file> <command...>

The name is Kaldi's so that recipes find it. It is Python, and needs nothing installed.
"""

import sys
from pathlib import Path

if ((checkout := Path(__file__).resolve().parents[1]) / "asrkit").is_dir():
    sys.path.insert(0, str(checkout))

from asrkit.launch.cluster import main
from asrkit.launch.slurm import Slurm

sys.exit(main(Slurm(), sys.argv[1:]))
