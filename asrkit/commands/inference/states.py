"""Store the inner states of a finished model as features, for a TTS that is the cycle's reward.

The states are cut to their principal components, and each speaker's mean is taken out. OUT_DIR gets
a feats.scp for data2json.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from asrkit.audio.chosen_tracks import with_tracks
from asrkit.audio.waveforms import ChannelOptions, join
from asrkit.commands.agreement import finished_model_sources
from asrkit.commands.inference.finished_model import FinishedModel
from asrkit.commands.inference.speech_inputs import utterance_inputs
from asrkit.commands.outputs import Outputs, features, only_added_to
from asrkit.commands.sharding import ArkJobOptions, Work, write_features
from asrkit.commands.steps import (
    Step,
    audio_sources,
)
from asrkit.config import Settings, option, positional, to_flags
from asrkit.errors import UserError
from asrkit.formats.ark import read_matrix, write_matrix
from asrkit.formats.datadir import DataDir, group_by, require_another_directory
from asrkit.inference.shipped import ShippedModel
from asrkit.machine.threads import yielding_when_busy
from asrkit.provenance.guard import Output
from asrkit.provenance.ledger import Ledger
from asrkit.stored.made_from import Source

logger = logging.getLogger(__name__)
PROJECTION = "projection.mat"
_PCA_UTTERANCES = 100
_VARIANCE_FLOOR = 1e-6  # of the largest


@dataclass(frozen=True)
class StateOptions(ChannelOptions):
    """Arguments"""

    data_dir: Path = positional("The data directory of the speech.")
    out_dir: Path = positional("Where the archives and feats.scp go.")
    layer: int = option(
        0,
        "The layer of a wav2vec 2.0, HuBERT or WavLM, from 1. 0 is any encoder's last.",
        at_least=0,
    )
    dimensions: int = option(128, "The most principal components to keep.", at_least=1)
    like: Path | None = option(
        None, "The OUT_DIR of the training set, whose principal components this set then shares."
    )


OPTIONS = (StateOptions, FinishedModel, ArkJobOptions)


@yielding_when_busy()
def run(settings: Settings) -> None:
    options, jobs = settings.get(StateOptions), settings.get(ArkJobOptions)
    require_another_directory(options.out_dir, options.data_dir)
    data = with_tracks(DataDir.read(options.data_dir), options.track())
    listener = _Listener(settings)
    projection = (options.like or options.out_dir) / PROJECTION
    if not (options.like or jobs.job):
        sample = data.keep([*data.speakers][:: -(-len(data) // _PCA_UTTERANCES)])
        states = np.concatenate([matrix for _, matrix in listener.states_of(sample)])
        write_matrix(projection, whitening(states, options.dimensions))
    components, utterances_of = read_matrix(projection), group_by(data.speakers, data.speakers)

    def compute(speakers: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
        if listener.model.recognizer.model.encoder.width != len(components):
            raise UserError("is of another model's states", where=projection)
        for speaker in speakers:
            heard = listener.states_of(data.keep(utterances_of[speaker]))
            yield from _centred({name: states @ components for name, states in heard}.items())

    flags = to_flags(options, settings.get(FinishedModel))
    work = Work(
        compute,
        durations=lambda: {speaker: len(names) for speaker, names in utterances_of.items()},
        command=["states", *flags, "--", str(options.data_dir), str(options.out_dir)],
        inputs=[options.data_dir / "wav.scp", options.data_dir / "segments", projection],
    )
    if frames := write_features([*utterances_of], work, options.out_dir, jobs):
        logger.info("%s: %d utterances", options.out_dir, len(frames))


def whitening(frames: np.ndarray, dimensions: int) -> np.ndarray:
    """The matrix that takes (frames, size) to its main components, each with a variance of 1."""
    if len(frames) < 2:
        raise UserError("there is too little speech to find its principal components")
    variances, directions = np.linalg.eigh(np.cov(frames.T))
    kept = min(dimensions, int((variances > _VARIANCE_FLOOR * variances[-1]).sum()))
    return np.asarray((directions[:, -kept:] / np.sqrt(variances[-kept:]))[:, ::-1], np.float32)


def _centred(named: Iterable[tuple[str, np.ndarray]]) -> Iterator[tuple[str, np.ndarray]]:
    frames = np.concatenate([matrix for _, matrix in named])
    mean = frames.sum(axis=0) / max(len(frames), 1)
    return ((name, matrix - mean) for name, matrix in named)


@dataclass(frozen=True)
class _Listener:
    settings: Settings

    @cached_property
    def model(self) -> ShippedModel:
        model = self.settings.get(FinishedModel).open(Settings())
        if layer := self.settings.get(StateOptions).layer:
            model.recognizer.model.encoder.end_at(layer)
        return model

    def states_of(self, data: DataDir) -> Iterator[tuple[str, np.ndarray]]:
        for speech in utterance_inputs(data, self.settings.get(StateOptions).chosen):
            try:
                yield speech.label, self._encode(join(speech.waveform(self.model.sample_rate)))
            except UserError as error:
                raise error.at(speech) from None

    @torch.inference_mode()
    def _encode(self, samples: np.ndarray) -> np.ndarray:
        model, encoder = self.model, self.model.recognizer.model.encoder
        if len(samples) > model.longest_piece * model.sample_rate:
            cause = f"is longer than the model's {model.longest_piece:g} s"
            raise UserError(cause, cure="Cut it into utterances.")
        given = model.input_of(samples)
        if len(given) < encoder.shortest_input:
            return np.zeros((0, encoder.width), np.float32)
        encoded = encoder(
            next(encoder.parameters()).new_tensor(given[None]), torch.tensor([len(given)])
        )
        real = -(-len(given) // encoder.frame_shift)  # Whisper's go on through its padding
        return encoded.frames[0, :real].float().cpu().numpy()


def _states(directory: Path, settings: Settings) -> Iterator[Output]:
    yield from features(directory, settings)
    if not settings.get(StateOptions).like:
        yield directory / PROJECTION


OUTPUTS: Outputs = {"out_dir": _states, "log_dir": only_added_to}


def step(settings: Settings, ledger: Ledger) -> Step:
    options = settings.get(StateOptions)
    sources = [
        *audio_sources(options.data_dir),
        *finished_model_sources(settings.get(FinishedModel).model),
    ]
    if options.like:
        sources.append(Source("like", options.like / "feats.scp", "scp"))
    return Step([options.out_dir / "feats.scp"], sources)
