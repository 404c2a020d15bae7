#!/usr/bin/env python3
"""Run jobs on this machine, with the command line and logs of Kaldi's run.pl.

    run.pl [options] [JOB=1:N] <log file> <command...>

The name is Kaldi's so that recipes find it. It is Python, and needs nothing installed.
"""

import sys
from pathlib import Path

if ((checkout := Path(__file__).resolve().parents[1]) / "asrkit").is_dir():
    sys.path.insert(0, str(checkout))

from asrkit.launch.local import main

sys.exit(main(sys.argv[1:]))
