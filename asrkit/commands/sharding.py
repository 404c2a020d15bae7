"""What the commands that work in parallel jobs share."""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from asrkit.config import option
from asrkit.config.limits import MAX_JOBS
from asrkit.formats.ark import write_ark
from asrkit.formats.tables import read_table, write_table
from asrkit.launch.submit import ASRKIT, balanced_shards, run_array
from asrkit.machine.runtime import keep_freed_memory


@dataclass(frozen=True)
class JobOptions:
    """Jobs"""

    nj: int = option(
        1, "How many parallel jobs to split the work into.", at_least=1, at_most=MAX_JOBS
    )
    cmd: str | None = option(None, "The job launcher with its options, such as run.pl in cmd.sh.")


@dataclass(frozen=True)
class OwnJobOptions(JobOptions):
    """Within a job"""

    job: int | None = option(None, "Do only this job. The command passes it to itself.", at_least=1)


@dataclass(frozen=True)
class ArkJobOptions(OwnJobOptions):
    """Feature archives"""

    compress: bool = option(False, "Store about one byte for each value, as Kaldi does.")
    log_dir: Path | None = option(None, "The folder for the jobs' logs; OUT_DIR/log if not given.")


@dataclass(frozen=True)
class Work:
    """What a command does for some items, and how to have a job do the same for a few of them."""

    compute: Callable[[Sequence[str]], Iterable[tuple[str, np.ndarray]]]
    durations: Callable[[], Mapping[str, float]]  # of every item, in any unit
    command: Sequence[str]  # after `asrkit`, without the options of the jobs
    inputs: Sequence[Path]


def write_features(
    items: Sequence[str], work: Work, directory: Path, options: ArkJobOptions
) -> dict[str, str]:
    """Write `feats.scp` and `utt2num_frames`, in jobs that each have about as much speech.

    Returns each utterance's number of frames, or nothing within a job.
    """
    if options.job:
        _do_job(list(items_of_job(directory, options.job)), work, directory, options)
        return {}
    jobs = min(options.nj, len(items))
    if jobs == 1 and not options.cmd:
        _do_job(items, work, directory, replace(options, job=1))
    else:
        _launch_jobs(items, work, directory, replace(options, nj=jobs))
    merged: dict[str, str] = {}
    for whole, part in (("feats.scp", "feats.{}.scp"), ("utt2num_frames", "utt2num_frames.{}")):
        parts = (read_table(directory / part.format(job)) for job in range(1, jobs + 1))
        merged = {key: value for table in parts for key, value in table.items()}
        write_table(directory / whole, merged)
    return merged


def run_shards(
    command: Sequence[str],
    shards: Sequence[Mapping[str, str]],
    directory: Path,
    launcher: str | None,
    log_dir: Path | None = None,
    inputs: Sequence[Path] = (),
) -> None:
    """Run `asrkit COMMAND --job=N` for each table of ids, which it gets from `items_of_job`."""
    listings = [_listing(directory, job) for job in range(1, len(shards) + 1)]
    for listing, items in zip(listings, shards, strict=True):
        write_table(listing, items)
    name, *arguments = command
    run_array(
        launcher,
        len(shards),
        log=lambda job: (log_dir or directory / "log") / f"{name}.{job}.log",
        command=lambda job: [*ASRKIT, name, f"--job={job}", *arguments],
        inputs=[*inputs, *listings],
    )


def items_of_job(directory: Path, job: int) -> Mapping[str, str]:
    return read_table(_listing(directory, job))


def _listing(directory: Path, job: int) -> Path:
    return directory / "split" / f"ids.{job}"


def _do_job(items: Sequence[str], work: Work, directory: Path, options: ArkJobOptions) -> None:
    keep_freed_memory()
    job, matrices = options.job, work.compute(items)
    locations, frames = write_ark(directory / f"feats.{job}.ark", matrices, options.compress)
    write_table(directory / f"feats.{job}.scp", locations)
    write_table(directory / f"utt2num_frames.{job}", frames)


def _launch_jobs(items: Sequence[str], work: Work, directory: Path, options: ArkJobOptions) -> None:
    known = work.durations() if options.nj > 1 else {}
    typical = statistics.fmean(known.values()) if known else 1.0
    shards = balanced_shards([known.get(item, typical) for item in items], options.nj)
    name, *arguments = work.command
    command = [name, f"--compress={options.compress}", *arguments]
    ids = [{items[index]: "" for index in shard} for shard in shards]
    run_shards(command, ids, directory, options.cmd, options.log_dir, work.inputs)
