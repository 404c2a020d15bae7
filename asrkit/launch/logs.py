"""Job logs in Kaldi's format."""

import os
import re
import time
from pathlib import Path

_STATUS = re.compile(r"# Ended \(code (\d+)(; signal \d+)?\)|# Finished at .* with status (\d+)")
_TAIL_BYTES = 16384


def _date() -> str:
    return time.strftime("%a %b %e %H:%M:%S %Z %Y")


def header(command: str) -> str:
    return f"# {command}\n# Started at {_date()}\n#\n"


def footer(returncode: int, seconds: int) -> str:
    outcome = f"code {returncode}" if returncode >= 0 else f"code 0; signal {-returncode}"
    return (
        f"# Accounting: time={seconds} threads=1\n"
        f"# Ended ({outcome}) at {_date()}, elapsed time {seconds} seconds\n"
    )


def last_lines(log: Path) -> list[str]:
    try:
        with log.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return file.read().decode(errors="replace").splitlines()
    except OSError:
        return []


def succeeded(log: Path) -> bool | None:
    """Read a job's outcome from its footer. None means that it has not finished."""
    for line in reversed(last_lines(log)[-10:]):
        if match := _STATUS.search(line):
            return "0" in (match[1], match[3]) and not match[2]
    return None
