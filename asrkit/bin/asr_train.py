"""Train a hybrid CTC/attention recogniser. This is asr_train.py."""

from dataclasses import dataclass
from pathlib import Path

from asrkit.bin.plugins import load_class
from asrkit.bin.streams import Streams
from asrkit.bin.training import Experiment, ProcessOptions, Session, train
from asrkit.config import Settings, option
from asrkit.config.fields import fields_of
from asrkit.data.corpus import SpeechCorpus
from asrkit.data.plan import BatchOptions
from asrkit.data.stream import BatchStream, StreamOptions
from asrkit.errors import UserError
from asrkit.features.preprocess import Preprocess
from asrkit.formats.data_json import read_data_json, require_labels
from asrkit.formats.training_log import VALIDATION_OF
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.asr import AsrModel
from asrkit.models.options import AsrModelOptions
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

_OVERFIT_EPOCH = 100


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
    AsrModelOptions,
    BatchOptions,
    StreamOptions,
    OptimizerOptions,
    UpdaterOptions,
    TransferOptions,
    ProcessOptions,
    ExampleOptions,
    ObjectiveChoice,
)
PLUGIN_OPTIONS = (*(kind.Options for kind in OBJECTIVES.values()), Cycle.Options)
INERT = ("debugmode", "debugdir", "ctc_type", "use-ddp")


def plugin_options(settings: Settings) -> list[type]:
    kind = _objective_class(settings)
    return [kind.Options] if hasattr(kind, "Options") else []


def run(settings: Settings) -> int:
    return train("asr-train", settings, [*OPTIONS, *plugin_options(settings)], _build)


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


def _build(settings: Settings, session: Session) -> Experiment:
    data, transfer = settings.get(DataOptions), settings.get(TransferOptions)
    vocabulary, preprocess = Vocabulary.read(data.dict), Preprocess.read(data.preprocess_conf)
    training_set, validation_set = read_data_json(data.train_json), read_data_json(data.valid_json)
    require_labels(training_set, vocabulary, data.train_json)
    require_labels(validation_set, vocabulary, data.valid_json)

    input_size = max(utterance.dimension for utterance in validation_set)
    model, description = _new_model(
        AsrDescription(input_size, vocabulary, settings.get(AsrModelOptions), preprocess)
    )
    kind = _objective_class(settings)
    if not session.resume_from:
        is_trained = transfer.init or transfer.enc_init or description.pretrained
        if issubclass(kind, PseudoLabel | Cycle) and not is_trained:
            cause = "pseudo-labels and the cycle need a trained model to start from"
            raise UserError(cause, cure="Give --init.")
        copy_initial_weights(model, transfer)
    freeze(model, transfer.freeze_mods)

    streams = Streams(settings, session, model, preprocess, data.max_frames)
    if data.overfit_batch:
        whole = streams.unaugmented(data.train_json, training_set)
        stream, validation = _one_batch(whole, _OVERFIT_EPOCH), _one_batch(whole, 1)
    else:
        stream = streams.build(MAIN, data.train_json, SpeechCorpus(training_set, preprocess))
        validation = streams.unaugmented(data.valid_json, validation_set)
    task = AsrTask(model, vocabulary, stream, streams.open, preprocess, validation)
    outdir = settings.get(CheckpointOptions).outdir
    examples = ExamplePlots(model, vocabulary, validation, settings.get(ExampleOptions), outdir)
    return Experiment(
        kind(task, *map(settings.get, plugin_options(settings))),
        validation,
        best_models=[
            BestModel(f"{part}.{measure}.best", measure, part)
            for part in VALIDATION_OF
            for measure in ("acc", "loss")
        ],
        write_description=description.write,
        observers=[Throttled(examples)],
        file_settings={"preprocessing": preprocess.to_stored()},
    )


def _new_model(description: AsrDescription) -> tuple[AsrModel, AsrDescription]:
    if not (name := description.options.pretrained_model):
        return description.build(), description
    if description.preprocess.transforms:
        cure = "Leave it out. pretrained-mask-share and speed perturbation augment sound."
        raise UserError("preprocess-conf transforms features, not sound", cure=cure)
    return Pretrained.fetch(name).recognizer(description.options, description.vocabulary)


def _one_batch(stream: BatchStream, repeats: int) -> BatchStream:
    typical = stream.plan[len(stream.plan) // 2]
    return BatchStream(stream.corpus, [typical] * repeats, stream.options, stream.share)
