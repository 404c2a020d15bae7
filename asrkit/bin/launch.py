"""Run a command through a launcher, and show its log as it grows.

Unlike with the launcher alone, the words after -- arrive exactly as given. A log that is already
there is kept as LOG.1, LOG.2 and so on. With --num-nodes, torchrun starts the command on every
node of a Slurm job.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.config import Settings, option, positional
from asrkit.launch.nodes import across_nodes
from asrkit.launch.submit import run_in_view


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    log: Path = positional("The job's log.")
    command: tuple[str, ...] = positional("After --: the program and its arguments.")
    cmd: str | None = option(None, "The launcher with its options, as in cmd.sh.")
    num_nodes: int = option(1, "How many machines to run it on.", at_least=1)
    ngpu: int = option(0, "With --num-nodes: each one's GPUs, and so its processes.", at_least=0)


OPTIONS = (Arguments,)


def run(settings: Settings) -> int:
    arguments = settings.get(Arguments)
    if (nodes := arguments.num_nodes) == 1:
        return run_in_view(arguments.cmd, arguments.log, arguments.command)
    command = across_nodes(arguments.command, nodes, arguments.ngpu or 1)
    return run_in_view(arguments.cmd, arguments.log, command, ["--num-nodes", str(nodes)])
