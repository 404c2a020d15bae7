"""Run a command through a launcher, and show its log as it grows.

Unlike with the launcher alone, the words after -- arrive exactly as given. A log that is already
there is kept as LOG.1, LOG.2 and so on. With --num-nodes, torchrun starts the command on every
node of a Slurm job.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.outputs import Output, Outputs
from asrkit.config import Settings, option, positional
from asrkit.config.limits import MAX_JOBS, MAX_PROCESSES
from asrkit.errors import UserError
from asrkit.files import is_stream
from asrkit.launch.nodes import across_nodes
from asrkit.launch.submit import run_in_view
from asrkit.provenance.guard import SetAside


@dataclass(frozen=True)
class Arguments:
    log: Path = positional("The job's log.")
    command: tuple[str, ...] = positional("After --: the program and its arguments.")
    cmd: str | None = option(None, "The launcher with its options, as in cmd.sh.")
    num_nodes: int = option(
        1, "How many machines to run the command on.", at_least=1, at_most=MAX_JOBS
    )
    ngpu: int = option(
        0,
        "With --num-nodes: the GPUs, and so the processes, of each.",
        at_least=0,
        at_most=MAX_PROCESSES,
    )


def _log(path: Path, settings: Settings) -> list[Output]:
    if is_stream(path) or path.is_dir():
        raise UserError("is not a file, as a log must be", where=path, cure="Name a file to write.")
    return [SetAside(path)]


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {"log": _log}


def run(settings: Settings) -> int:
    job = settings.get(Arguments)
    if job.num_nodes == 1:
        return run_in_view(job.cmd, job.log, job.command)
    on_each_node = across_nodes(job.command, job.num_nodes, job.ngpu or 1)
    return run_in_view(job.cmd, job.log, on_each_node, ["--num-nodes", str(job.num_nodes)])
