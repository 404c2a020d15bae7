"""Job logs in Kaldi's format."""

import os
import re
import time
from pathlib import Path

from asrkit.errors import INTERRUPTED

_STATUS = re.compile(
    r"# Ended \(code (\d+)(?:; signal (\d+))?\)|# Finished at .* with status (\d+)"
)
_TAIL_BYTES = 16384
_KILLED = 137  # a shell's status after SIGKILL


def _date() -> str:
    return time.strftime("%a %b %e %H:%M:%S %Z %Y")


def side_folder(log: Path) -> Path:
    """Where a job's other files go: q/, beside its log or beside the folder log/."""
    return (log.parent.parent if log.parent.name == "log" else log.parent) / "q"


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


def last_output(log: Path, count: int) -> list[str]:
    """The last lines that the job itself wrote."""
    said = [line for line in last_lines(log) if not line.startswith("#")]
    return said[max(len(said) - count, 0) :]


def exit_status(log: Path) -> int | None:
    """Read a job's status, as a shell gives it, from its footer. None means that it has none."""
    for line in reversed(last_lines(log)[-10:]):
        if match := _STATUS.search(line):
            return 128 + int(match[2]) if match[2] else int(match[1] or match[3])
        if line.startswith("# Started at"):  # any footer above is from before it was requeued
            break
    return None


def succeeded(log: Path) -> bool | None:
    status = exit_status(log)
    return None if status is None else status == 0


def failure(log: Path) -> str | None:
    """The state of a job whose footer tells of a failure."""
    if (status := exit_status(log)) == _KILLED:
        return f"killed (status {status}), perhaps out of memory"
    if status == INTERRUPTED:
        return f"stopped early (status {status})"
    return f"failed (status {status})" if status else None
