"""Train a hybrid CTC/attention recogniser. This is asr_train.py."""

from dataclasses import dataclass
from pathlib import Path

from asrkit.bin.plugins import load_class
from asrkit.bin.training import Experiment, ProcessOptions, Session, train
from asrkit.config import Settings, option
from asrkit.data.corpus import SpeechCorpus
from asrkit.data.plan import BatchOptions, plan_batches
from asrkit.data.screening import usable_utterances
from asrkit.data.stream import BatchStream, StreamOptions
from asrkit.features.preprocess import Preprocess
from asrkit.formats.data_json import Utterance, read_data_json, require_dimension, require_labels
from asrkit.formats.training_log import VALIDATION
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.asr import AsrModel
from asrkit.models.options import AsrModelOptions
from asrkit.objectives.hybrid import AsrTask, HybridObjective
from asrkit.report.examples import ExampleOptions, ExamplePlots
from asrkit.report.plots import Throttled
from asrkit.training.checkpointer import CheckpointOptions
from asrkit.training.objective import MAIN, Objective
from asrkit.training.optimizer import OptimizerOptions
from asrkit.training.trainer import TrainerOptions
from asrkit.training.updater import UpdaterOptions
from asrkit.weights.description import AsrDescription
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
        None, "Your own, as file.py:Class or package.module:Class. Its options join these."
    )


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
INERT = ("debugmode", "debugdir", "ctc_type", "use-ddp")


def plugin_options(settings: Settings) -> list[type]:
    kind = _objective_class(settings)
    return [kind.Options] if hasattr(kind, "Options") else []


def run(settings: Settings) -> int:
    return train("asr-train", settings, [*OPTIONS, *plugin_options(settings)], _build)


def _objective_class(settings: Settings) -> type:
    name = settings.get(ObjectiveChoice).objective
    return load_class(name, Objective) if name else HybridObjective


def _build(settings: Settings, session: Session) -> Experiment:
    data, transfer = settings.get(DataOptions), settings.get(TransferOptions)
    vocabulary, preprocess = Vocabulary.read(data.dict), Preprocess.read(data.preprocess_conf)
    training_set, validation_set = read_data_json(data.train_json), read_data_json(data.valid_json)
    require_labels(training_set, vocabulary, data.train_json)
    require_labels(validation_set, vocabulary, data.valid_json)

    input_size = max(utterance.dimension for utterance in validation_set)
    model = AsrModel(input_size, len(vocabulary), settings.get(AsrModelOptions))
    if not session.resume_from:
        copy_initial_weights(model, transfer)
    freeze(model, transfer.freeze_mods)

    def stream_of(name: str, path: Path, utterances: list[Utterance], augment: bool) -> BatchStream:
        require_dimension(utterances, input_size, path)
        utterances = usable_utterances(
            utterances,
            model.encoder.output_lengths,
            for_ctc=model.ctc is not None,
            max_frames=data.max_frames,
            where=path,
        )
        corpus = SpeechCorpus(
            utterances, preprocess if augment else preprocess.without_augmentation()
        )
        plan = plan_batches(utterances, settings.get(BatchOptions), session.gpus)
        return BatchStream(corpus, plan, settings.get(StreamOptions), session.ranks.share, name)

    stream = stream_of(MAIN, data.train_json, training_set, augment=not data.overfit_batch)
    if data.overfit_batch:
        stream, validation = _one_batch(stream, _OVERFIT_EPOCH), _one_batch(stream, 1)
    else:
        validation = stream_of(MAIN, data.valid_json, validation_set, augment=False)
    task = AsrTask(
        model,
        vocabulary,
        stream,
        lambda name, path: stream_of(name, path, read_data_json(path), True),
    )
    outdir = settings.get(CheckpointOptions).outdir
    examples = ExamplePlots(model, vocabulary, validation, settings.get(ExampleOptions), outdir)
    return Experiment(
        _objective_class(settings)(task, *map(settings.get, plugin_options(settings))),
        validation,
        best_models={f"{VALIDATION}acc": "model.acc.best", f"{VALIDATION}loss": "model.loss.best"},
        write_description=AsrDescription(input_size, vocabulary, model.options, preprocess).write,
        observers=[Throttled(examples)],
    )


def _one_batch(stream: BatchStream, repeats: int) -> BatchStream:
    typical = stream.plan[len(stream.plan) // 2]
    return BatchStream(stream.corpus, [typical] * repeats, stream.options, stream.share)
