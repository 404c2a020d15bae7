#!/usr/bin/env python3
"""Fail if a word error rate is above a limit: require_wer.py PERCENT DECODE_DIR..."""

import json
import sys
from pathlib import Path

limit, directories = float(sys.argv[1]), map(Path, sys.argv[2:])
for directory in directories:
    rate = json.loads((directory / "score.json").read_text())["word"]["error_rate"]
    if rate > limit:
        sys.exit(f"{directory}: its WER is {rate:.1f} %, above {limit:g} %")
