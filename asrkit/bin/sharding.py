"""What the commands that work in parallel jobs share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from asrkit.config import option
from asrkit.formats.ark import write_ark
from asrkit.formats.tables import read_table, write_table
from asrkit.launch.submit import ASRKIT, run_array, shard
from asrkit.runtime import keep_freed_memory

T = TypeVar("T")


@dataclass(frozen=True)
class JobOptions:
    """Jobs"""

    nj: int = option(1, "How many jobs to split the work into.", at_least=1)
    cmd: str | None = option(None, "The launcher with its options, as in cmd.sh.")


@dataclass(frozen=True)
class ArkJobOptions(JobOptions):
    """Output"""

    compress: bool = option(False, "Store about one byte for each value, as Kaldi does.")
    log_dir: Path | None = option(None, "For the jobs' logs; OUT_DIR/log if not given.")
    job: int | None = option(None, "Do only this job. The command passes it to itself.", at_least=1)


def write_features(
    items: Sequence[T],
    compute: Callable[[Sequence[T]], Iterable[tuple[str, np.ndarray]]],
    directory: Path,
    options: ArkJobOptions,
    command: Sequence[str],
) -> dict[str, str]:
    """Write `feats.scp` and `utt2num_frames`, running `asrkit <command> --job N` for each job.

    Returns each utterance's number of frames, or nothing within a job.
    """
    jobs = min(options.nj, len(items))
    if options.job or (jobs == 1 and not options.cmd):
        keep_freed_memory()
        job = options.job or 1
        matrices = compute(shard(items, job, jobs))
        locations, frames = write_ark(directory / f"feats.{job}.ark", matrices, options.compress)
        write_table(directory / f"feats.{job}.scp", locations)
        write_table(directory / f"utt2num_frames.{job}", frames)
        if options.job:
            return {}
    else:
        logs, (name, *arguments) = options.log_dir or directory / "log", command
        run_array(
            options.cmd,
            jobs,
            log=lambda job: logs / f"{name}.{job}.log",
            command=lambda job: [*ASRKIT, name, f"--job={job}", *arguments],
        )
    merged: dict[str, str] = {}
    for whole, part in (("feats.scp", "feats.{}.scp"), ("utt2num_frames", "utt2num_frames.{}")):
        parts = (read_table(directory / part.format(job)) for job in range(1, jobs + 1))
        merged = {key: value for table in parts for key, value in table.items()}
        write_table(directory / whole, merged)
    return merged
