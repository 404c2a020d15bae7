"""Train a hybrid CTC/attention recogniser. This is asr_train.py."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from torch import nn

from asrkit.bin.wiring.foreign_model import ForeignModel, new_network, write_description
from asrkit.bin.wiring.plugins import load_class
from asrkit.bin.wiring.streams import Streams
from asrkit.bin.wiring.training import Experiment, ProcessOptions, Session, train
from asrkit.compat.espnet_model import for_batching
from asrkit.compat.espnet_training import InterfaceObjective
from asrkit.config import Settings, option
from asrkit.config.fields import fields_of
from asrkit.data.corpus import SpeechCorpus
from asrkit.data.plan import BatchOptions
from asrkit.data.stream import BatchStream, StreamOptions
from asrkit.errors import UserError
from asrkit.features.front_end import FrontEnd, FrontEndOptions
from asrkit.features.preprocess import Preprocess
from asrkit.formats.data_json import Utterance, read_utterance_table, require_labels
from asrkit.formats.training_log import VALIDATION_OF
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.asr import AsrModel
from asrkit.models.options import AsrModelOptions
from asrkit.models.unsupported import Unsupported, UnsupportedInModels
from asrkit.objectives.consistency import InterpolationConsistency, MeanTeacher
from asrkit.objectives.cycle import Cycle, with_cycle
from asrkit.objectives.hybrid import AsrTask, HybridObjective
from asrkit.objectives.pseudo_label import PseudoLabel
from asrkit.report.examples import ExampleOptions, ExamplePlots
from asrkit.report.plots import Throttled
from asrkit.training.checkpointer import BestModel, CheckpointOptions
from asrkit.training.objective import MAIN, Objective
from asrkit.training.optimizer import OptimizerOptions
from asrkit.training.trainer import TrainerOptions
from asrkit.training.updater import UpdaterOptions
from asrkit.weights.description import AsrDescription
from asrkit.weights.hub import Pretrained
from asrkit.weights.transfer import TransferOptions, copy_initial_weights, freeze

logger = logging.getLogger(__name__)
_OVERFIT_EPOCH = 100
_BEST_MODELS = [
    BestModel(f"{part}.{measure}.best", measure, part)
    for part in VALIDATION_OF
    for measure in ("acc", "loss")
]


@dataclass(frozen=True)
class DataOptions:
    """Data"""

    train_json: Path = option(help="The training set's data.json.")
    valid_json: Path = option(help="The validation set's.")
    dict: Path = option(help="The dictionary.")
    preprocess_conf: Path | None = option(None, "Transforms, such as SpecAugment.")
    max_frames: int = option(6000, "Longer utterances are named and left out.", at_least=1)
    overfit_batch: bool = option(
        False, "Train and validate on one batch, unaugmented, 100 times an epoch."
    )


@dataclass(frozen=True)
class ObjectiveChoice:
    """Objective"""

    objective: str | None = option(
        None,
        "hybrid, pseudo_label, mean_teacher or ict; or your own, as file.py:Class or "
        "package.module:Class. Its options join these.",
    )
    unlabeled_json: Path | None = option(None, "With it the default is pseudo_label; else hybrid.")
    tts_model: Path | None = option(None, "With it the ASR-TTS cycle joins the objective.")


OBJECTIVES: dict[str, type[HybridObjective]] = {
    "hybrid": HybridObjective,
    "pseudo_label": PseudoLabel,
    "mean_teacher": MeanTeacher,
    "ict": InterpolationConsistency,
}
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
_NATIVE_OPTIONS = (AsrModelOptions, FrontEndOptions, UnsupportedInModels, ObjectiveChoice)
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
    return [*_NATIVE_OPTIONS, *_objective_options(settings)]


def _objective_options(settings: Settings) -> list[type]:
    kind = _objective_class(settings)
    return [kind.Options] if hasattr(kind, "Options") else []


def run(settings: Settings) -> int:
    return train("asr-train", settings, [*OPTIONS, *plugin_options(settings)], build)


def _objective_class(settings: Settings) -> type:
    choice = settings.get(ObjectiveChoice)
    name = choice.objective or ("pseudo_label" if choice.unlabeled_json else "hybrid")
    if name not in OBJECTIVES and ":" not in name:
        cure = f"Choose from {', '.join(OBJECTIVES)}, or give file.py:Class."
        raise UserError(f"there is no objective '{name}'", cure=cure)
    kind = OBJECTIVES.get(name) or load_class(name, Objective)
    names = [field.name for field in fields_of(kind.Options)] if hasattr(kind, "Options") else []
    if choice.unlabeled_json and "unlabeled_json" not in names:
        raise UserError(f"the objective '{name}' takes no unlabeled-json")
    if not choice.tts_model and (key := settings.first_given("unpaired_json", "unpaired_text")):
        raise UserError(f"'{key}' needs tts-model", cure="Train one with tts_train.py.")
    if choice.tts_model and not issubclass(kind, HybridObjective):
        raise UserError(f"the cycle cannot join '{name}', which is not a HybridObjective")
    return with_cycle(kind) if choice.tts_model else kind


@dataclass(frozen=True)
class _Sets:
    options: DataOptions
    vocabulary: Vocabulary
    preprocess: Preprocess
    training: Sequence[Utterance]
    validation: Sequence[Utterance]
    front_end: FrontEnd | None

    @classmethod
    def read(cls, data: DataOptions, front_end: FrontEnd | None) -> "_Sets":
        vocabulary, preprocess = Vocabulary.read(data.dict), Preprocess.read(data.preprocess_conf)
        training, validation = map(read_utterance_table, (data.train_json, data.valid_json))
        require_labels(training, vocabulary, data.train_json)
        require_labels(validation, vocabulary, data.valid_json)
        return cls(data, vocabulary, preprocess, training, validation, front_end)

    @property
    def input_size(self) -> int:
        if self.front_end:
            return self.front_end.size
        return max(utterance.dimension for utterance in self.validation)

    def task(self, settings: Settings, session: Session, model: AsrModel) -> AsrTask:
        data, preprocess = self.options, self.preprocess
        streams = Streams(settings, session, model, preprocess, data.max_frames, self.front_end)
        if data.overfit_batch:
            whole = streams.unaugmented(data.train_json, self.training)
            stream, validation = _one_batch(whole, _OVERFIT_EPOCH), _one_batch(whole, 1)
        else:
            stream = streams.build(MAIN, data.train_json, SpeechCorpus(self.training, preprocess))
            validation = streams.unaugmented(data.valid_json, self.validation)
        return AsrTask(model, self.vocabulary, stream, streams.open, preprocess, validation)


def build(settings: Settings, session: Session) -> Experiment:
    data = settings.get(DataOptions)
    if foreign := ForeignModel.chosen(settings, OPTIONS):
        return _build_foreign(foreign, _Sets.read(data, None), settings, session)
    sets = _Sets.read(data, front_end := settings.get(FrontEndOptions).build())
    if front_end and settings.get(ObjectiveChoice).tts_model:
        raise UserError("the cycle needs dumped features", cure="Leave out --cmvn.")
    options, transfer = settings.get(AsrModelOptions), settings.get(TransferOptions)
    if not options.can_subsample and options.subsample.strip("1_"):
        logger.warning("as in ESPnet1, subsample has no effect on etype %s", options.etype)
    model, description = _new_model(
        AsrDescription(sets.input_size, sets.vocabulary, options, sets.preprocess, None, front_end)
    )
    kind = _objective_class(settings)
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
        kind(task, *map(settings.get, _objective_options(settings))),
        task.validation,
        _BEST_MODELS,
        description.write,
        observers=[Throttled(plots)],
        file_settings={"preprocessing": sets.preprocess.to_stored()},
    )


def _build_foreign(
    foreign: ForeignModel, sets: _Sets, settings: Settings, session: Session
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
    if description.front_end:
        raise UserError("a pretrained model takes sound as it is", cure="Leave out --cmvn.")
    if description.preprocess.transforms:
        cure = "Leave it out. pretrained-mask-share and speed perturbation augment sound."
        raise UserError("preprocess-conf transforms features, not sound", cure=cure)
    return Pretrained.fetch(name).recognizer(description.options, description.vocabulary)


def _one_batch(stream: BatchStream, repeats: int) -> BatchStream:
    typical = stream.plan[len(stream.plan) // 2]
    return BatchStream(stream.corpus, [typical] * repeats, stream.options, stream.share)
