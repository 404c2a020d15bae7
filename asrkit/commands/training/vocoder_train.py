"""Train a UnivNet vocoder, which turns a recogniser's or a TTS's filterbanks into waveforms."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.outputs import Outputs, only_added_to, training_directory
from asrkit.commands.training.running import Experiment, ProcessOptions, Session, train
from asrkit.commands.training.training_sets import SEVERAL_SETS, read_training_sets
from asrkit.config import Settings, option
from asrkit.data.stream import BatchStream, StreamOptions
from asrkit.data.waveform_segments import SegmentCorpus
from asrkit.errors import UserError
from asrkit.features.pipeline import FeaturePipeline
from asrkit.formats.utterances import UtteranceTable
from asrkit.models.size import build_within_limits
from asrkit.models.vocoder.univnet import UnivNetOptions
from asrkit.objectives.vocoder import AdversarialOptions, VocoderObjective
from asrkit.training.checkpointer import BestModel, CheckpointOptions
from asrkit.training.optimizer import OptimizerName, OptimizerOptions
from asrkit.training.snapshots import read_snapshot
from asrkit.training.trainer import LossTrainerOptions
from asrkit.training.updater import UpdaterOptions
from asrkit.weights.vocoder import VocoderDescription

logger = logging.getLogger(__name__)
_ADAM_RATE = 1e-4
_WARMUP_SHARE, _MAX_WARMUP_UPDATES = 0.2, 200_000  # before the discriminators start
_KEPT_ON_RESUMING = ("lr", "adam_beta1", "adam_beta2", "discriminator_start")


@dataclass(frozen=True)
class DataOptions:
    """Data"""

    train_json: tuple[Path, ...] = option(
        help=f"The training set's data.json, from data2json --sound true. {SEVERAL_SETS}",
        repeatable=True,
    )
    valid_json: Path = option(help="The validation set's data.json, from data2json --sound true.")
    cmvn: Path = option(help="The CMVN statistics that normalise the features.")
    fbank_conf: Path | None = option(None, "The filterbank options that make the features.")
    batch_size: int = option(32, "Segments in a batch, for each GPU.", at_least=1)
    segment_frames: int = option(
        50, "Frames that an epoch takes from each utterance.", at_least=4, at_most=10_000
    )


@dataclass(frozen=True)
class VocoderTrainerOptions(LossTrainerOptions):
    patience: int = 0


@dataclass(frozen=True)
class VocoderOptimizerOptions(OptimizerOptions):
    opt: OptimizerName = "adam"
    lr: float | None = option(
        None,
        "The learning rate: if not given, 1 for adadelta and sgd, otherwise 0.0001. noam has "
        "transformer-lr.",
        at_least=0,
    )
    adam_beta1: float = 0.5
    adam_beta2: float | None = option(
        0.9, "Decay of Adam's second moment.", aliases=("beta2",), at_least=0, at_most=0.99999
    )


OPTIONS = (
    DataOptions,
    CheckpointOptions,
    VocoderTrainerOptions,
    UnivNetOptions,
    AdversarialOptions,
    StreamOptions,
    VocoderOptimizerOptions,
    UpdaterOptions,
    ProcessOptions,
)
OUTPUTS: Outputs = {"outdir": training_directory, "tensorboard_dir": only_added_to}
TO_SAVE_MEMORY = "Lower --batch-size and raise --accum-grad, or lower --segment-frames."


def run(settings: Settings) -> int:
    return train("vocoder-train", settings, OPTIONS, _build)


def _require_audio(utterances: UtteranceTable, path: Path) -> None:
    if not utterances.column("is_sound").all():
        cure = "Make it with `asrkit data2json --sound true`."
        raise UserError("lists features, and a vocoder needs audio", where=path, cure=cure)


def _build(settings: Settings, session: Session) -> Experiment:
    data = settings.get(DataOptions)
    features = FeaturePipeline.read(data.fbank_conf, data.cmvn)
    description = VocoderDescription(features, settings.get(UnivNetOptions))
    model = build_within_limits(description.build)

    def stream_of(*paths: Path) -> BatchStream:
        utterances = read_training_sets(paths, _require_audio).without_transcripts()
        corpus = SegmentCorpus(utterances, features, data.segment_frames, model.noise_dim)
        # In steps through the whole set, so that a batch is not one speaker's.
        batches = -(-len(utterances) // (data.batch_size * session.gpus))
        plan = [[*range(first, len(utterances), batches)] for first in range(batches)]
        return BatchStream(corpus, plan, settings.get(StreamOptions), session.ranks.share)

    stream = stream_of(*data.train_json)
    updates = _planned_updates(settings, len(stream.plan))
    resumed = session.resume_from
    defaults = _as_begun(resumed) if resumed else _defaults(settings, updates)
    settings = defaults | settings
    options = settings.get(AdversarialOptions), settings.get(VocoderOptimizerOptions)
    if (start := options[0].discriminator_start or 0) >= updates:
        said = "the discriminators will not start: discriminator-start is %d, of %d updates in all"
        logger.warning(said, start, updates)
    return Experiment(
        VocoderObjective(model, stream, features.sample_rate, *options),
        stream_of(data.valid_json),
        best_models=[BestModel("model.loss.best", "loss")],
        write_description=description.write,
        defaults=defaults,
    )


def _planned_updates(settings: Settings, batches: int) -> int:
    length = settings.get(VocoderTrainerOptions)
    updates = length.epochs * math.ceil(batches / settings.get(UpdaterOptions).accum_grad)
    return min(updates, length.max_updates or updates)


def _defaults(settings: Settings, updates: int) -> Settings:
    """Choose the learning rate and the discriminators' start, which follow from other options."""
    start = min(int(_WARMUP_SHARE * updates), _MAX_WARMUP_UPDATES)
    has_own_rate = settings.get(VocoderOptimizerOptions).opt in ("adadelta", "sgd", "noam")
    chosen = {"discriminator_start": start, "lr": None if has_own_rate else _ADAM_RATE}
    return Settings.from_stored(chosen, "the vocoder's defaults")


def _as_begun(snapshot: Path) -> Settings:
    """Keep the defaults that a run began with, or more epochs would stop its discriminators."""
    earlier = read_snapshot(snapshot)["settings"]
    kept = {name: value for name, value in earlier.items() if name in _KEPT_ON_RESUMING}
    return Settings.from_stored(kept, snapshot)
