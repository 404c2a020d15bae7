"""`slurm.pl`: jobs under Slurm."""

import getpass
import os
import re
from collections.abc import Mapping, Sequence
from typing import ClassVar

from asrkit.launch.job_script import JobScript
from asrkit.launch.scheduler import Refused, Scheduler, Status

# The final states in squeue(1). In any other, a job is still to run, or to run again.
_FAILURES = {
    "COMPLETED": "",
    "FAILED": "failed",
    "OUT_OF_MEMORY": "out of memory",
    "TIMEOUT": "timed out",
    "DEADLINE": "timed out",
    "CANCELLED": "cancelled",
    "PREEMPTED": "pre-empted",
    "NODE_FAIL": "node lost",
    "BOOT_FAIL": "node lost",
}
_ORDINARY_WAITS = ("None", "Priority", "Resources", "BeginTime", "JobArrayTaskLimit", "Cleaning")
_CORES_PER_GPU = 4  # one drives it, and the others load its batches
_SETTINGS = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")


class Slurm(Scheduler):
    launcher = "slurm.pl"
    config_file = "conf/slurm.conf"
    built_in_config = """
        command sbatch --export=PATH --ntasks-per-node=1
        option mem=* --mem-per-cpu $0
        option mem=0
        option num_threads=* --cpus-per-task $0
        default gpu=0
        option gpu=0 -p shared
        option gpu=* -p gpu --gres=gpu:$0 --time 4:0:0
    """
    implied_options: ClassVar = {"time": "--time $0", "num_nodes": "--nodes $0 --ntasks-per-node=1"}
    strict_config = False
    own_options = ("max_jobs_run", "requeue")
    task_variable = "SLURM_ARRAY_TASK_ID"
    outage = "unable to contact|timed out|connection|temporarily|zero bytes|standby mode"

    def flags(self, script: JobScript, options: Mapping[str, str], command: list[str]) -> list[str]:
        # A backslash in the name turns its % patterns off, and is itself dropped unless doubled.
        output = str(script.own_output)
        output = output.replace("\\", "\\\\") if "\\" in output else output.replace("%", "%%")
        flags = [
            *_cores_for_gpus(command),
            "--parsable",
            "--open-mode=append",
            f"--output={output}",
        ]
        if script.is_array:
            cap = f"%{options['max_jobs_run']}" if "max_jobs_run" in options else ""
            flags += ["--array", f"{min(script.numbers)}-{max(script.numbers)}{cap}"]
        if "requeue" in options:
            flags += ["--requeue", f"--signal=B:USR1@{options['requeue']}"]
        return flags

    def job_id(self, answer: str) -> str | None:
        match = re.search(r"^(?:Submitted batch job )?(\d+(;\S+)?)\s*$", answer, re.MULTILINE)
        return match and match[1]

    def find(self, script: JobScript) -> str | None:
        rows = self._squeue(f"--user={getpass.getuser()}", "--format=%F|%o")
        return next((row[0] for row in rows if row[-1].endswith(script.path.name)), None)

    def statuses(self, job: str) -> dict[int, Status]:
        number, cluster = _address(job)
        try:
            rows = self._squeue(f"--jobs={number}", *cluster, "--array", "--format=%K|%T|%r")
        except Refused as error:
            if "Invalid job id" in str(error):  # it ended more than MinJobAge ago
                return {}
            raise
        return {int(task) if task.isdecimal() else 1: _status(*rest) for task, *rest in rows}

    def history(self, job: str) -> dict[int, Status]:
        number, cluster = _address(job)
        layout = ["--allocations", "--noheader", "--parsable2", "--format=JobID,State"]
        rows = self.call("sacct", f"--jobs={number}", *cluster, *layout)
        found = re.findall(r"^\d+(?:_(\d+))?\|(\w+)", rows, re.MULTILINE)
        return {int(task or 1): _status(state) for task, state in found if state in _FAILURES}

    def cancel(self, job: str) -> None:
        number, cluster = _address(job)
        self.call("scancel", *cluster, number)

    def environment(self) -> dict[str, str]:
        """Drop the variables that would filter squeue, or pass this job's resources on."""
        dropped = ("SQUEUE_", "SCANCEL_", *(["SLURM_"] if "SLURM_JOB_ID" in os.environ else []))
        return {k: v for k, v in os.environ.items() if k in _SETTINGS or not k.startswith(dropped)}

    def _squeue(self, *flags: str) -> list[list[str]]:
        lines = self.call("squeue", "--noheader", "--all", "--states=all", *flags).splitlines()
        return [line.split("|", 2) for line in lines if "|" in line]


def _cores_for_gpus(command: Sequence[str]) -> list[str]:
    """Ask for cores for each GPU, since Slurm gives a job one however many it has."""
    words = " ".join(command)
    gpus = re.search(r"--gres[= ]gpu:(?:[\w.-]+:)?(\d+)", words)
    if not gpus or re.search(r" (-c|--cpus-per-|--mincpus|--exclusive)", words):
        return []
    return [f"--cpus-per-task={_CORES_PER_GPU * max(int(gpus[1]), 1)}"]


def _address(job: str) -> tuple[str, list[str]]:
    """Split a job's id into its number and the flags for its cluster, if there are several."""
    number, _, cluster = job.partition(";")
    return number, [f"--clusters={cluster}"] if cluster else []


def _status(state: str, reason: str = "None") -> Status:
    if state in _FAILURES:
        return Status(ended=True, failure=_FAILURES[state])
    is_stuck = state in ("PENDING", "REQUEUE_HOLD") and reason not in _ORDINARY_WAITS
    return Status(ended=False, obstacle=reason if is_stuck else "")
