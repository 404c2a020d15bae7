"""Handing our own commands to a launcher, whatever their words contain."""

import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import TypeVar

from asrkit.errors import UserError
from asrkit.files import locked
from asrkit.launch import logs
from asrkit.launch.children import forwarding_signals

T = TypeVar("T")
ASRKIT = (sys.executable, "-m", "asrkit")
_POLL_SECONDS = 0.2


def shard(items: Sequence[T], number: int, shards: int) -> Sequence[T]:
    """Part `number`, from 1, of contiguous parts of near-equal size."""
    return items[len(items) * (number - 1) // shards : len(items) * number // shards]


def shell_word(word: str) -> str:
    """Quote for bash without whitespace, since a launcher leaves only such words alone."""
    if re.fullmatch(r"[\w./:=,+@%-]+", word, re.ASCII):
        return word
    escaped = re.sub(rb"[^\w./:=,+@%-]", lambda m: b"\\x%02x" % m[0][0], os.fsencode(word))
    return f"$'{escaped.decode()}'"


def run_array(
    launcher: str | None, jobs: int, log: Callable[[str], Path], command: Callable[[str], list[str]]
) -> None:
    """Run jobs 1 to `jobs`. `log` and `command` are given the text that stands for the number."""
    taken = " ".join([str(log("")), *command("")])
    name = next(name for n in count() if (name := "JOB" + "_" * n) not in taken)
    words = [f"{name}=1:{jobs}", str(log(name)), *map(shell_word, command(name))]
    with forwarding_signals() as children:
        children.processes.append(process := _start(launcher, words))
        if process.wait() == 0:
            return
    failed = [path for n in range(1, jobs + 1) if logs.succeeded(path := log(str(n))) is False]
    said = (line for path in failed for line in logs.last_lines(path)[-60:] if line[:1] != "#")
    raise UserError("\n  ".join([f"jobs failed; their logs are {log('*')}", *said]))


def run_in_view(launcher: str | None, log: Path, command: Sequence[str]) -> int:
    """Run one job, copy its log to the terminal as it grows, and return the launcher's status."""
    shown = 0
    lock = log.with_name(f".{log.name}.lock")
    with locked(lock, f"another job is writing {log.name}"), forwarding_signals() as children:
        if log.exists():
            log.rename(next(p for n in count(1) if not (p := Path(f"{log}.{n}")).exists()))
        children.processes.append(
            process := _start(launcher, [str(log), *map(shell_word, command)])
        )
        while process.poll() is None:
            time.sleep(_POLL_SECONDS)
            shown = _show_new_lines(log, shown)
    _show_new_lines(log, shown)
    return process.returncode


def _show_new_lines(log: Path, shown: int) -> int:
    if not log.exists():
        return shown
    with log.open("rb") as file:
        file.seek(shown)
        for line in file:
            if not line.endswith(b"\n"):
                break
            shown += len(line)
            if not line.startswith(b"#"):
                print(line.decode(errors="replace"), end="", flush=True)
    return shown


def _start(launcher: str | None, words: list[str]) -> "subprocess.Popen[bytes]":
    program = shlex.split(launcher) if launcher else [sys.executable, "-m", "asrkit.launch.local"]
    try:
        return subprocess.Popen([*program, *words])
    except OSError as error:
        cause = f"the launcher '{program[0]}' cannot be run ({error.strerror})"
        raise UserError(cause, cure="Check cmd.sh, and that path.sh puts it on the PATH.") from None
