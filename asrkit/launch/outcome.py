"""How every launcher tells of failure."""

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from asrkit.errors import UserError, some
from asrkit.launch import logs
from asrkit.launch.request import Request, UsageError

LOG_LINES = "ASRKIT_LOG_LINES"  # how much of a failed job's log to show
_MAX_LOGS_SHOWN = 3


def exit_status(launcher: str, launch: Callable[[], int]) -> int:
    try:
        return launch()
    except (UserError, OSError) as error:
        print(f"{launcher}: {error}", file=sys.stderr)
        return 255 if isinstance(error, UsageError) else 1


def require_success(
    request: Request, failures: Mapping[int, str], scheduler_log: Path | None = None
) -> None:
    """Raise an error with each job's state, and the ends of the first few logs."""
    failures = dict(sorted({**request.failed_and_not_picked(), **failures}.items()))
    if not failures:
        return
    if (jobs := len(request.numbers)) == 1:
        lines = [f"job failed, log is in {request.log_of(request.numbers[0])}"]
    else:
        lines = [f"{len(failures)} / {jobs} failed, log is in {request.log_of('*')}"]
    for state in dict.fromkeys(failures.values()):
        numbers = some((number for number in failures if failures[number] == state), 20)
        lines.append(f"{request.name or 'job'} {numbers}: {state}" if jobs > 1 else state)
    wanted = os.environ.get(LOG_LINES, "")
    for number in list(failures)[:_MAX_LOGS_SHOWN]:
        lines += _end_of(request.log_of(number), int(wanted) if wanted.isdecimal() else 10)
    if scheduler_log:
        lines += _end_of(scheduler_log, 5)
    raise UserError("\n  ".join(lines))


def _end_of(log: Path, count: int) -> list[str]:
    said = logs.last_output(log, count)
    return [f"the end of {log}:", *(f"  {line}" for line in said)] if said else []
