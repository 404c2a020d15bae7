"""asr_train.py without its loop, for a script that brings Chainer's."""

from collections.abc import Sequence

from asrkit.bin import asr_train
from asrkit.bin.main import CommonOptions
from asrkit.bin.wiring.plugins import load_class
from asrkit.bin.wiring.training import ProcessOptions, Session
from asrkit.compat.chainer import ChainerUpdater
from asrkit.config import Settings, to_dict
from asrkit.data.stream import StreamOptions
from asrkit.errors import UserError
from asrkit.runtime import prepare_device
from asrkit.training.checkpointer import CheckpointOptions
from asrkit.training.generators import seed_generators
from asrkit.training.objective import MAIN
from asrkit.training.optimizer import OptimizerOptions
from asrkit.training.ranks import Ranks
from asrkit.training.trainer import TrainerOptions
from asrkit.training.updater import CustomUpdater, UpdaterOptions
from asrkit.weights.description import FILE_NAME


def asr_updater(argv: Sequence[str]) -> ChainerUpdater:
    """Build what `asr_train.py ARGV` would train, and write its model.json into --outdir."""
    classes = list(asr_train.OPTIONS)
    classes += asr_train.plugin_options(Settings.from_command_line(argv, classes))
    settings = Settings.from_command_line(argv, classes)
    settings.refuse_unknown([*classes, CommonOptions], asr_train.INERT)
    processes, checkpoints = settings.get(ProcessOptions), settings.get(CheckpointOptions)
    if max(processes.ngpu, processes.nproc) > 1 or checkpoints.resume:
        cause = "Chainer's trainer runs one process, and resumes by chainer.serializers.load_npz"
        raise UserError(cause, cure="Leave out --nproc, --resume and any --ngpu above 1.")

    ranks = Ranks(device=prepare_device(0 if processes.ngpu else None))
    seed_generators(seed := settings.get(StreamOptions).seed)
    experiment = asr_train.build(settings, Session(ranks, None))
    objective = experiment.objective
    objective.eval().before_first_update(objective.streams[MAIN].first())
    seed_generators(seed, 0)
    kind = load_class(processes.updater, CustomUpdater) if processes.updater else CustomUpdater
    updater = kind(objective, settings.get(UpdaterOptions), settings.get(OptimizerOptions), ranks)
    updater.clock.epochs = settings.get(TrainerOptions).epochs
    adapted = ChainerUpdater(updater, experiment.validation)
    experiment.write_description(
        checkpoints.outdir / FILE_NAME, to_dict(*map(settings.get, classes))
    )
    return adapted
