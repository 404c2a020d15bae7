"""What a training process and the batch job around it tell each other.

They use a file, since a signal would have to get through shells, srun and torchrun. The job names
the file in ASRKIT_STOP_FILE, and creates it when time is short. Training that has stopped early
and saved, for that reason or on a signal, writes into it, and the job then has itself requeued.
"""

import os
from pathlib import Path

from asrkit.files import read_text, write_text

STOP_FILE = "ASRKIT_STOP_FILE"
_OWNER_FILE = ".job"


def time_is_short() -> bool:
    return os.path.exists(os.environ.get(STOP_FILE, ""))


def report_saved() -> None:
    if path := os.environ.get(STOP_FILE):
        write_text(Path(path), "saved\n")


def has_saved() -> bool:
    return time_is_short() and os.path.getsize(os.environ[STOP_FILE]) > 0


def mark_as_own(directory: Path) -> None:
    """Record that the snapshots here are now this job's."""
    if job := _job_id():
        write_text(directory / _OWNER_FILE, job)
    else:
        (directory / _OWNER_FILE).unlink(missing_ok=True)


def is_back_in(directory: Path) -> bool:
    """Whether this job was requeued after it had begun to train here.

    Being requeued is not enough: the snapshots may be an older run's, which it was to replace.
    """
    restarts = os.environ.get("SLURM_RESTART_COUNT") or os.environ.get("RESTARTED") or "0"
    owner = directory / _OWNER_FILE
    return restarts != "0" and owner.exists() and read_text(owner) == _job_id()


def _job_id() -> str | None:
    return os.environ.get("SLURM_JOB_ID") or os.environ.get("JOB_ID")  # or Grid Engine's
