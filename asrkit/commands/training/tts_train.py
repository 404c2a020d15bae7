"""Train a multi-speaker TTS on a recogniser's data.json. This is tts_train.py."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from asrkit.commands.outputs import Outputs, only_added_to, training_directory
from asrkit.commands.training.running import Experiment, ProcessOptions, Session, train
from asrkit.commands.training.training_sets import SEVERAL_SETS, read_transcribed_sets
from asrkit.config import Settings, option
from asrkit.data.corpus import SpeechCorpus
from asrkit.data.plan import BatchOptions, plan_batches
from asrkit.data.screening import alignable_utterances
from asrkit.data.speaker_embeddings import SpeakerEmbeddings, SpeakerOptions
from asrkit.data.stream import BatchStream, StreamOptions
from asrkit.errors import some
from asrkit.formats.data_json import require_dimension
from asrkit.formats.utterances import UtteranceTable
from asrkit.formats.vocabulary import Vocabulary
from asrkit.formats.word_list import pronunciations_of
from asrkit.models.size import build_within_limits
from asrkit.models.tts.choice import TTS_OPTIONS, TtsChoice
from asrkit.objectives.tts import TtsObjective
from asrkit.training.checkpointer import BestModel, CheckpointOptions
from asrkit.training.optimizer import OptimizerName, OptimizerOptions
from asrkit.training.trainer import LossTrainerOptions
from asrkit.training.updater import UpdaterOptions
from asrkit.weights.description import TtsDescription


@dataclass(frozen=True)
class DataOptions(SpeakerOptions):
    """Data"""

    train_json: tuple[Path, ...] = option(
        help=f"The training set's data.json. {SEVERAL_SETS}", repeatable=True
    )
    valid_json: Path = option(help="The validation set's data.json.")
    dict: Path = option(help="The dictionary of tokens.")
    lexicon: Path | None = option(
        None,
        "A pronunciation dictionary, in Kaldi's or CMUdict's form, for a dictionary of words. The "
        "TTS then reads phonemes, so that rare words share their sounds with the others.",
    )
    max_frames: int = option(6000, "Utterances of more frames are named and left out.", at_least=1)


@dataclass(frozen=True)
class TtsOptimizerOptions(OptimizerOptions):
    opt: OptimizerName = "adam"


OPTIONS = (
    DataOptions,
    CheckpointOptions,
    LossTrainerOptions,
    TtsChoice,
    BatchOptions,
    StreamOptions,
    TtsOptimizerOptions,
    UpdaterOptions,
    ProcessOptions,
)
PLUGIN_OPTIONS = tuple(TTS_OPTIONS.values())
OUTPUTS: Outputs = {"outdir": training_directory, "tensorboard_dir": only_added_to}
INERT = ("debugmode",)
TO_SAVE_MEMORY = "Lower --batch-size or --batch-bins and raise --accum-grad, or lower --max-frames."


def plugin_options(settings: Settings) -> list[type]:
    return [settings.get(TtsChoice).options_class]


def run(settings: Settings) -> int:
    return train("tts-train", settings, [*OPTIONS, *plugin_options(settings)], _build)


def _build(settings: Settings, session: Session) -> Experiment:
    data = settings.get(DataOptions)
    vocabulary = Vocabulary.read(data.dict)
    training_set = read_transcribed_sets(data.train_json, vocabulary)
    validation_set = read_transcribed_sets([data.valid_json], vocabulary)
    description = TtsDescription(
        feature_size=max(utterance.dimension for utterance in validation_set),
        vocabulary=vocabulary,
        voice_size=SpeakerEmbeddings(training_set, data.xvector_scp).size,
        has_xvectors=data.xvector_scp is not None,
        options=settings.get(settings.get(TtsChoice).options_class),
        pronunciations=pronunciations_of(vocabulary, data.lexicon) if data.lexicon else (),
    )
    model = build_within_limits(description.build)

    def open_set(utterances: UtteranceTable, where: str) -> tuple[BatchStream, SpeakerEmbeddings]:
        require_dimension(utterances, description.feature_size, where)
        can_align = partial(model.can_align, model.units_in(u.token_ids for u in utterances))
        usable = alignable_utterances(utterances, can_align, data.max_frames, where)
        plan = plan_batches(usable, settings.get(BatchOptions), session.gpus)
        options, share = settings.get(StreamOptions), session.ranks.share
        stream = BatchStream(SpeechCorpus(usable), plan, options, share)
        return stream, SpeakerEmbeddings(usable, data.xvector_scp, description.voice_size)

    stream, voices = open_set(training_set, some(data.train_json))
    validation, validation_voices = open_set(validation_set, str(data.valid_json))
    return Experiment(
        TtsObjective(model, model.width, stream, voices, validation_voices),
        validation,
        best_models=[BestModel("model.loss.best", "loss")],
        write_description=description.write,
    )
