"""Spreading a command over the nodes of a Slurm job.

    job: on the first node, once  ->  srun  ->  node: on each  ->  torchrun  ->  rank: for each GPU

To srun and torchrun a stop is a failure, and they would kill ranks that are still saving. So they
are kept from hearing of it: they get no signals, and a rank that has saved ends as a success.
"""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from asrkit.errors import INTERRUPTED, UserError
from asrkit.launch import outcome, requeue

_SELF = (sys.executable, "-m", "asrkit.launch.nodes")
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGUSR1}


def across_nodes(command: Sequence[str], nodes: int, processes: int) -> list[str]:
    """The command that runs `command` in so many processes on each node."""
    return [*_SELF, "job", str(nodes), str(processes), *command]


def _job(nodes: str, processes: str, *command: str) -> int:
    if int(nodes) > (allocated := int(os.environ.get("SLURM_JOB_NUM_NODES", "0"))):
        raise UserError(
            f"--num-nodes {nodes} needs a Slurm job with so many nodes, and has {allocated}",
            cure=f"Choose slurm in cmd.sh, or run the recipe under sbatch --nodes {nodes}.",
        )
    srun = ["srun", f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1"]
    srun += ["--export=ALL", "--kill-on-bad-exit=1"]  # sbatch's own --export would be inherited
    if cores := os.environ.get("SLURM_CPUS_PER_TASK"):
        srun.append(f"--cpus-per-task={cores}")  # which some versions do not inherit
    torchrun = [f"--nnodes={nodes}", f"--nproc-per-node={processes}"]
    torchrun += [f"--master-addr={socket.gethostname()}", f"--master-port={_free_port()}"]
    with tempfile.TemporaryDirectory() as directory:  # the first rank is on this node too
        stop_file = Path(os.environ.setdefault(requeue.STOP_FILE, f"{directory}/stop"))
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: stop_file.touch())
        rank = ["--no-python", *_SELF, "rank", *command]
        status = subprocess.call([*srun, *_SELF, "node", *torchrun, *rank])
        return INTERRUPTED if requeue.has_saved() else status


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])


def _node(*words: str) -> int:
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)  # a mask outlasts exec
    torchrun = [sys.executable, "-m", "torch.distributed.run"]
    os.execv(sys.executable, [*torchrun, f"--node-rank={os.environ['SLURM_PROCID']}", *words])


def _rank(*command: str) -> int:
    status = subprocess.call(
        command, preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    )
    if status < 0:
        return 128 - status
    return 0 if status == INTERRUPTED else status


if __name__ == "__main__":
    roles: dict[str, Callable[..., int]] = {"job": _job, "node": _node, "rank": _rank}
    sys.exit(outcome.exit_status("asrkit launch", lambda: roles[sys.argv[1]](*sys.argv[2:])))
