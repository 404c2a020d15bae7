"""What the training commands share: processes, the directory, and the trainer's wiring."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

import torch

from asrkit.commands.training.default_precision import precision_on_a_cpu, resumed_precision
from asrkit.commands.training.training_origin import origin_of
from asrkit.config import Settings, option, to_dict
from asrkit.config.limits import MAX_PROCESSES
from asrkit.config.plugins import load_class
from asrkit.data.stream import BatchStream, StreamOptions
from asrkit.errors import INTERRUPTED, UserError
from asrkit.launch import requeue
from asrkit.launch.children import handling_stop_signals
from asrkit.launch.ranks import run_ranks
from asrkit.launch.submit import ASRKIT
from asrkit.machine.devices import allow_tf32, gpus_unasked, prepare_device, require_gpus
from asrkit.machine.onednn import keep_more_kernels
from asrkit.machine.runtime import usable_cores
from asrkit.machine.threads import training_threads, yielding_when_busy
from asrkit.report.plots import Throttled, plot_curves
from asrkit.stored.made_from import write_record
from asrkit.stored.model_json import FILE_NAME
from asrkit.training import snapshots
from asrkit.training.checkpointer import BestModel, Checkpointer, CheckpointOptions
from asrkit.training.generators import seed_generators
from asrkit.training.objective import MAIN, Objective
from asrkit.training.optimizer import OptimizerOptions
from asrkit.training.ranks import Ranks
from asrkit.training.signals import StopRequest
from asrkit.training.trainer import Observer, Trainer, TrainerOptions
from asrkit.training.updater import CustomUpdater, UpdaterOptions

T = TypeVar("T")
logger = logging.getLogger(__name__)
_MAX_DEFAULT_LOADERS = 6


@dataclass(frozen=True)
class ProcessOptions:
    """Processes"""

    ngpu: int | None = option(
        None,
        "GPUs on this machine, with a process for each. If not given, one where there is one.",
        at_least=0,
        at_most=MAX_PROCESSES,
    )
    nproc: int = option(
        1, "Data-parallel processes when there is no GPU.", at_least=1, at_most=MAX_PROCESSES
    )
    threads: int = option(
        0,
        "CPU threads for each process. 0 is OMP_NUM_THREADS, or else its share of the cores.",
        at_least=0,
        at_most=MAX_PROCESSES,
    )
    dist_url: str = option(
        "env://", "Rendezvous address of the processes. torchrun provides env://."
    )
    dist_timeout: float = option(
        600.0, "Seconds to wait for a process that has gone silent.", at_least=1, at_most=1_000_000
    )
    backend: Literal["pytorch"] = option("pytorch", "Accepted because ESPnet1's recipes pass it.")
    tensorboard_dir: Path | None = option(
        None, "Also write the log here, if TensorBoard is installed."
    )
    updater: str | None = option(
        None,
        "Your own updater, as file.py:Class: a subclass of asrkit.CustomUpdater or, for asr-train, "
        "a fork of ESPnet1's.",
    )


@dataclass(frozen=True)
class Session:
    """One process's place in a run."""

    ranks: Ranks
    resume_from: Path | None

    @property
    def gpus(self) -> int:
        return self.ranks.share.size if self.ranks.device.type == "cuda" else 1


@dataclass(frozen=True)
class Experiment:
    """What a training command builds."""

    objective: Objective
    validation: BatchStream
    best_models: Sequence[BestModel]
    write_description: Callable[[Path, dict[str, Any]], None]
    observers: Sequence[Observer] = field(default_factory=list)
    file_settings: Mapping[str, Any] = field(default_factory=dict)  # in files that options name
    new_updater: Callable[..., CustomUpdater] | None = None  # in place of the class of --updater
    defaults: Settings = field(default_factory=Settings)  # that follow from the model


Builder = Callable[[Settings, Session], Experiment]


def train(
    command: str,
    settings: Settings,
    classes: Sequence[type],
    build: Builder,
    *,
    likes_bfloat16: bool = False,
) -> int:
    """Run a training command whose options are `classes`, and return its exit status."""
    processes, checkpoints = settings.get(ProcessOptions), settings.get(CheckpointOptions)
    is_a_rank = "WORLD_SIZE" in os.environ
    if (count := processes.ngpu or processes.nproc) > 1 and not is_a_rank:
        require_gpus(processes.ngpu or 0)
        return run_ranks([*ASRKIT, command, *settings.argv], count)
    if processes.ngpu is None:
        processes = replace(processes, ngpu=0 if is_a_rank else gpus_unasked())

    with _session(processes, checkpoints) as session:
        ranks = session.ranks
        origin = origin_of(command, settings, classes, session.resume_from)
        resumed = resumed_precision(settings, session.resume_from)
        is_open = not (session.resume_from or settings.first_given("train_dtype"))
        is_mixed = likes_bfloat16 and is_open and not processes.updater  # which owns its precision
        if processes.ngpu:
            settings = _gpu_defaults(settings, is_mixed) | settings
        elif is_mixed:
            build = partial(_with_cpu_precision, build)
        settings = resumed | settings
        experiment, updater = assemble(settings, classes, build, session)
        settings = experiment.defaults | settings
        stored = to_dict(*map(settings.get, classes)) | {"ngpu": processes.ngpu}
        watched = {name: v for name, v in stored.items() if name not in ("resume", "dist_url")}
        watched |= experiment.file_settings
        checkpointer = Checkpointer(checkpoints, updater, watched, experiment.best_models)
        checkpointer.start(session.resume_from)
        observers: list[Observer] = []
        if ranks.is_first:
            experiment.write_description(checkpoints.outdir / FILE_NAME, stored)
            write_record(checkpoints.outdir / FILE_NAME, origin)
            curves = Throttled(partial(plot_curves, directory=checkpoints.outdir))
            observers = [curves, *experiment.observers, *_tensorboard(processes.tensorboard_dir)]
        options = settings.get(_listed(TrainerOptions, classes))
        trainer = Trainer(updater, experiment.validation, checkpointer, options, observers)
        stop = StopRequest()
        with handling_stop_signals(stop.handle):
            complete = trainer.run(stop)
            ranks.gather(None)  # no rank reports an end that the first has not yet saved
            if ranks.is_first and not complete:
                requeue.report_saved()
    return 0 if complete else INTERRUPTED


def assemble(
    settings: Settings, classes: Sequence[type], build: Builder, session: Session
) -> tuple[Experiment, CustomUpdater]:
    """Build an experiment and its updater, from the seed alone."""
    name, seed = settings.get(ProcessOptions).updater, settings.get(StreamOptions).seed
    seed_generators(seed)  # the same weights on every rank
    experiment = build(settings, session)
    settings = experiment.defaults | settings
    kind = experiment.new_updater or (load_class(name, CustomUpdater) if name else CustomUpdater)
    _prepare(experiment.objective, session)
    seed_generators(seed, session.ranks.share.rank)  # but each its own dropout
    options = settings.get(UpdaterOptions), settings.get(_listed(OptimizerOptions, classes))
    return experiment, kind(experiment.objective, *options, session.ranks)


def _with_cpu_precision(build: Builder, settings: Settings, session: Session) -> Experiment:
    experiment = build(settings, session)
    chosen = precision_on_a_cpu(experiment.objective.model)
    return replace(experiment, defaults=chosen | experiment.defaults)


def _gpu_defaults(settings: Settings, is_mixed: bool) -> Settings:
    """Choose loaders and a precision that keep a GPU busy, where the user has not chosen."""
    cores = usable_cores() // _local_processes()
    chosen: dict[str, object] = {"n_iter_processes": min(max(cores - 1, 0), _MAX_DEFAULT_LOADERS)}
    if is_mixed:
        chosen["train_dtype"] = "auto"
    chosen = {name: value for name, value in chosen.items() if not settings.first_given(name)}
    said = [f"{name.replace('_', '-')} {value}" for name, value in chosen.items()]
    is_exact = settings.first_given("train_dtype") and (
        settings.get(UpdaterOptions).train_dtype in ("float32", "O0")
    )
    allow_tf32(not is_exact)
    if said := said + ([] if is_exact else ["TF32"]):
        logger.info("chosen for the GPU: %s", ", ".join(said))
    return Settings.from_stored(chosen, "the defaults for a GPU")


def _local_processes() -> int:
    """Count the processes of this run on this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def _listed(base: type[T], classes: Sequence[type]) -> type[T]:
    """Find the command's own subclass of `base`, which may have other defaults."""
    return next(kind for kind in classes if issubclass(kind, base))


@contextmanager
def _session(processes: ProcessOptions, checkpoints: CheckpointOptions) -> Iterator[Session]:
    if (processes.ngpu or 0) > _local_processes():
        raise UserError(f"--ngpu {processes.ngpu} needs torchrun --nproc-per-node {processes.ngpu}")
    device = prepare_device(int(os.environ.get("LOCAL_RANK", "0")) if processes.ngpu else None)
    keep_more_kernels()
    torch.set_num_threads(processes.threads or training_threads(_local_processes()))
    with (
        yielding_when_busy(),
        Ranks.join(device, processes.dist_url, processes.dist_timeout) as ranks,
        snapshots.claimed(checkpoints.outdir) if ranks.is_first else nullcontext(),
    ):
        if not ranks.is_first:
            logging.getLogger("asrkit").setLevel(logging.ERROR)
        yield Session(ranks, checkpoints.snapshot_to_resume(ranks))


def _prepare(objective: Objective, session: Session) -> None:
    for stream in objective.streams.values():
        stream.pin_memory = session.ranks.device.type == "cuda"
    if not session.resume_from:
        objective.eval().before_first_update(objective.streams[MAIN].first())
    logger.info(
        "%s parameters, %d batches an epoch, on %d x %s with %d threads",
        f"{sum(parameter.numel() for parameter in objective.model.parameters()):,}",
        objective.streams[MAIN].epoch_length,
        session.ranks.share.size,
        session.ranks.device.type,
        torch.get_num_threads(),
    )


def _tensorboard(directory: Path | None) -> list[Observer]:
    if directory is None:
        return []
    try:
        from asrkit.report.tensorboard import TensorBoard
    except ImportError:
        logger.info("no TensorBoard log is written: that needs the package tensorboard")
        return []
    return [TensorBoard(directory)]
