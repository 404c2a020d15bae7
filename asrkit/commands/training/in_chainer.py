"""asr_train.py without its loop, for a script that brings Chainer's."""

from collections.abc import Sequence

from asrkit.commands.catalog import load_command
from asrkit.commands.training import asr_train
from asrkit.commands.training.running import ProcessOptions, Session, assemble
from asrkit.compat.chainer import ChainerUpdater
from asrkit.config import to_dict
from asrkit.config.settings import CommonOptions
from asrkit.errors import UserError
from asrkit.machine.devices import usable_device
from asrkit.stored.model_json import FILE_NAME
from asrkit.training.checkpointer import CheckpointOptions
from asrkit.training.generators import OwnGenerators
from asrkit.training.ranks import Ranks
from asrkit.training.trainer import TrainerOptions


def asr_updater(argv: Sequence[str]) -> ChainerUpdater:
    """Build what `asr_train.py ARGV` would train, and write its model.json into --outdir."""
    settings, classes = load_command("asr-train").parse(argv)
    classes.remove(CommonOptions)  # which model.json does not store
    processes, checkpoints = settings.get(ProcessOptions), settings.get(CheckpointOptions)
    if max(processes.ngpu or 0, processes.nproc) > 1 or checkpoints.resume:
        cause = "Chainer's trainer runs one process, and resumes by chainer.serializers.load_npz"
        raise UserError(cause, cure="Leave out --nproc, --resume and any --ngpu above 1.")

    ranks = Ranks(device=usable_device(0 if processes.ngpu else None))
    with (generators := OwnGenerators(ranks)).in_use():
        experiment, updater = assemble(settings, classes, asr_train.build, Session(ranks, None))
    updater.clock.epochs = settings.get(TrainerOptions).epochs
    adapted = ChainerUpdater(updater, experiment.validation, generators)
    stored = to_dict(*map((experiment.defaults | settings).get, classes))
    experiment.write_description(checkpoints.outdir / FILE_NAME, stored)
    return adapted
