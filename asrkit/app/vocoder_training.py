"""From the options of vocoder-train to its networks and its data."""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app.training import Experiment, LossTrainerOptions, ProcessOptions, Session, train
from asrkit.config import Settings, option
from asrkit.data.stream import BatchStream, StreamOptions
from asrkit.data.waveform_segments import SegmentCorpus
from asrkit.errors import UserError
from asrkit.features.pipeline import FeaturePipeline
from asrkit.formats.data_json import read_utterance_table
from asrkit.models.size import build_within_limits
from asrkit.models.vocoder.univnet import UnivNetOptions
from asrkit.objectives.vocoder import AdversarialOptions, VocoderObjective
from asrkit.training.checkpointer import BestModel, CheckpointOptions
from asrkit.training.optimizer import OptimizerName, OptimizerOptions
from asrkit.training.updater import UpdaterOptions
from asrkit.weights.vocoder import VocoderDescription


@dataclass(frozen=True)
class DataOptions:
    """Data"""

    train_json: Path = option(help="The training set's data.json, from data2json --sound true.")
    valid_json: Path = option(help="The validation set's data.json, from data2json --sound true.")
    cmvn: Path = option(help="The CMVN statistics that normalise the features.")
    fbank_conf: Path | None = option(None, "The filterbank options that make the features.")
    batch_size: int = option(32, "Segments in a batch, for each GPU.", at_least=1)
    segment_frames: int = option(
        50, "Frames that an epoch takes from each utterance.", at_least=4, at_most=10_000
    )


@dataclass(frozen=True)
class VocoderTrainerOptions(LossTrainerOptions):
    patience: int = option(
        0, "Early stopping: stop after so many epochs without a new best; 0 is off.", at_least=0
    )


@dataclass(frozen=True)
class VocoderOptimizerOptions(OptimizerOptions):
    opt: OptimizerName = option("adam", "The optimiser. noam is Adam with Noam's schedule.")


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


def train_vocoder(settings: Settings) -> int:
    return train("vocoder-train", settings, OPTIONS, _build)


def _build(settings: Settings, session: Session) -> Experiment:
    data = settings.get(DataOptions)
    features = FeaturePipeline.read(data.fbank_conf, data.cmvn)
    description = VocoderDescription(features, settings.get(UnivNetOptions))
    model = build_within_limits(description.build)

    def stream_of(path: Path) -> BatchStream:
        utterances = read_utterance_table(path).without_transcripts()
        if not utterances.column("is_sound").all():
            cure = "Make it with `asrkit data2json --sound true`."
            raise UserError("lists features, and a vocoder needs audio", where=path, cure=cure)
        corpus = SegmentCorpus(utterances, features, data.segment_frames, model.noise_dim)
        # In steps through the whole set, so that a batch is not one speaker's.
        batches = -(-len(utterances) // (data.batch_size * session.gpus))
        plan = [[*range(first, len(utterances), batches)] for first in range(batches)]
        return BatchStream(corpus, plan, settings.get(StreamOptions), session.ranks.share)

    options = settings.get(AdversarialOptions), settings.get(VocoderOptimizerOptions)
    return Experiment(
        VocoderObjective(model, stream_of(data.train_json), features.sample_rate, *options),
        stream_of(data.valid_json),
        best_models=[BestModel("model.loss.best", "loss")],
        write_description=description.write,
    )
