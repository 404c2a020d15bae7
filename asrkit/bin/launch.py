"""Run a command through a launcher, and show its log as it grows.

Unlike with the launcher alone, the words after -- arrive exactly as given. A log that is already
there is kept as LOG.1, LOG.2 and so on.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.config import Settings, option, positional
from asrkit.launch.submit import run_in_view


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    log: Path = positional("The job's log.")
    command: tuple[str, ...] = positional("After --: the program and its arguments.")
    cmd: str | None = option(None, "The launcher with its options, as in cmd.sh.")


OPTIONS = (Arguments,)


def run(settings: Settings) -> int:
    arguments = settings.get(Arguments)
    return run_in_view(arguments.cmd, arguments.log, arguments.command)
