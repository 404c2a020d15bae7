"""Train a hybrid CTC/attention recogniser. This is asr_train.py."""

import logging
from functools import partial

from torch import nn

from asrkit.app.asr_data import AsrSets, DataOptions
from asrkit.app.asr_objectives import (
    OBJECTIVES,
    ObjectiveChoice,
    objective_class,
    objective_options,
)
from asrkit.app.foreign_model import ForeignModel, new_network, write_description
from asrkit.app.training import Experiment, ProcessOptions, Session, train
from asrkit.compat.espnet_model import for_batching
from asrkit.compat.espnet_training import InterfaceObjective
from asrkit.config import Settings
from asrkit.data.plan import BatchOptions
from asrkit.data.stream import StreamOptions
from asrkit.errors import UserError
from asrkit.features.pipeline import OnTheFlyOptions
from asrkit.formats.training_log import VALIDATION_OF
from asrkit.models.asr import AsrModel
from asrkit.models.options import AsrModelOptions
from asrkit.models.unsupported import Unsupported, UnsupportedInModels
from asrkit.objectives.cycle import Cycle
from asrkit.objectives.pseudo_label import PseudoLabel
from asrkit.report.examples import ExampleOptions, ExamplePlots
from asrkit.report.plots import Throttled
from asrkit.training.checkpointer import BestModel, CheckpointOptions
from asrkit.training.optimizer import OptimizerOptions
from asrkit.training.trainer import TrainerOptions
from asrkit.training.updater import UpdaterOptions
from asrkit.weights.description import AsrDescription
from asrkit.weights.hub import Pretrained
from asrkit.weights.transfer import TransferOptions, copy_initial_weights, freeze

logger = logging.getLogger(__name__)
_BEST_MODELS = [
    BestModel(f"{part}.{measure}.best", measure, part)
    for part in VALIDATION_OF
    for measure in ("acc", "loss")
]
OPTIONS = (
    DataOptions,
    CheckpointOptions,
    TrainerOptions,
    BatchOptions,
    StreamOptions,
    OptimizerOptions,
    UpdaterOptions,
    TransferOptions,
    ProcessOptions,
    ExampleOptions,
    Unsupported,
)
_NATIVE_OPTIONS = (AsrModelOptions, OnTheFlyOptions, UnsupportedInModels, ObjectiveChoice)
PLUGIN_OPTIONS = (*_NATIVE_OPTIONS, *(kind.Options for kind in OBJECTIVES.values()), Cycle.Options)
INERT = (
    *("debugmode", "debugdir", "ctc_type", "use-ddp", "threshold", "awin"),
    # ESPnet1's search for report-cer and report-wer, which are taken without one here
    *("beam-size", "nbest", "penalty", "maxlenratio", "minlenratio", "ctc-weight", "lm-weight"),
)


def plugin_options(settings: Settings) -> list[type]:
    settings.get(Unsupported)  # first, since other keys take lists for several encoders
    if foreign := ForeignModel.chosen(settings, OPTIONS):
        return [foreign.options]
    settings.get(UnsupportedInModels)  # and before its own keys are found unknown
    return [*_NATIVE_OPTIONS, *objective_options(objective_class(settings))]


def run(settings: Settings) -> int:
    return train("asr-train", settings, [*OPTIONS, *plugin_options(settings)], build)


def build(settings: Settings, session: Session) -> Experiment:
    data = settings.get(DataOptions)
    if foreign := ForeignModel.chosen(settings, OPTIONS):
        return _build_foreign(foreign, AsrSets.read(data, None), settings, session)
    sets = AsrSets.read(data, feature_pipeline := settings.get(OnTheFlyOptions).build())
    if feature_pipeline and settings.get(ObjectiveChoice).tts_model:
        raise UserError("the cycle needs dumped features", cure="Leave out --cmvn.")
    options, transfer = settings.get(AsrModelOptions), settings.get(TransferOptions)
    if not options.can_subsample and options.subsample.strip("1_"):
        logger.warning("as in ESPnet1, subsample has no effect on etype %s", options.etype)
    model, description = _new_model(
        AsrDescription(
            sets.input_size, sets.vocabulary, options, sets.preprocess, None, feature_pipeline
        )
    )
    kind = objective_class(settings)
    is_trained = session.resume_from or transfer.init or transfer.enc_init or description.pretrained
    if issubclass(kind, PseudoLabel | Cycle) and not is_trained:
        cause = "pseudo-labels and the cycle need a trained model to start from"
        raise UserError(cause, cure="Give --init.")
    _transfer(model, transfer, session)

    task, outdir = sets.task(settings, session, model), settings.get(CheckpointOptions).outdir
    assert task.validation
    plots = ExamplePlots(
        model, sets.vocabulary, task.validation, settings.get(ExampleOptions), outdir
    )
    return Experiment(
        kind(task, *map(settings.get, objective_options(kind))),
        task.validation,
        _BEST_MODELS,
        description.write,
        observers=[Throttled(plots)],
        file_settings={"preprocessing": sets.preprocess.to_stored()},
    )


def _build_foreign(
    foreign: ForeignModel, sets: AsrSets, settings: Settings, session: Session
) -> Experiment:
    arguments, input_size = foreign.arguments(settings, sets.vocabulary), sets.input_size
    network = new_network(foreign.kind, input_size, len(sets.vocabulary), arguments)
    _transfer(network, settings.get(TransferOptions), session)
    task = sets.task(settings, session, for_batching(network, input_size))
    noam_width = getattr(arguments, "noam_adim", 0) or getattr(arguments, "adim", 1)
    assert task.validation
    return Experiment(
        InterfaceObjective(network, task.stream, noam_width),
        task.validation,
        _BEST_MODELS,
        partial(write_description, input_size, arguments),
        file_settings={"preprocessing": sets.preprocess.to_stored()},
    )


def _transfer(model: nn.Module, options: TransferOptions, session: Session) -> None:
    if not session.resume_from:
        copy_initial_weights(model, options)
    freeze(model, options.freeze_mods)


def _new_model(description: AsrDescription) -> tuple[AsrModel, AsrDescription]:
    if not (name := description.options.pretrained_model):
        if description.input_size == 1:
            cure = "Give --cmvn to compute features on the fly, or list dumped ones."
            raise UserError("data.json lists sound, and this model takes features", cure=cure)
        return description.build(), description
    if description.feature_pipeline:
        raise UserError("a pretrained model takes sound as it is", cure="Leave out --cmvn.")
    if description.preprocess.transforms:
        cure = "Leave it out. pretrained-mask-share and speed perturbation augment sound."
        raise UserError("preprocess-conf transforms features, not sound", cure=cure)
    return Pretrained.fetch(name).recognizer(description.options, description.vocabulary)
