"""From audio of any length to timed text."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import torch

from asrkit.audio.reading import stream_audio
from asrkit.audio.tracks import TrackChoice
from asrkit.audio.waveforms import as_floats, in_blocks, require_channel, require_usable
from asrkit.config import Settings
from asrkit.data.batch import pad_matrices
from asrkit.errors import UserError
from asrkit.features.segmentation import AudioSegment
from asrkit.formats.transcripts import Transcript
from asrkit.inference.live import EndpointOptions, LiveTranscription
from asrkit.inference.passages import passages_of
from asrkit.inference.precision import choose_precision
from asrkit.inference.shipped import ShippedModel, open_model
from asrkit.models.random_draws import OwnGenerator

_PIECES_FOR_LANGUAGE = 4


def _path(given: object, name: str) -> str:
    if not isinstance(given, str | os.PathLike):
        raise UserError(f"{name} must be a path, not {type(given).__name__}")
    return os.fsdecode(given)


def _device(name: str) -> torch.device:
    try:
        return torch.device(name)
    except (RuntimeError, TypeError):
        raise UserError(f"{name!r} is no device", cure="Give 'cpu' or 'cuda'.") from None


@dataclass(frozen=True)
class Transcriber:
    """Transcribes with a packed model, or with a Whisper or a CTC model in transformers' format.

    Threads may share one, and it changes none of the process's settings.
    """

    model: ShippedModel

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str],
        device: str = "cpu",
        *,
        model_module: str | None = None,
        hot_words: str | os.PathLike[str] | None = None,
    ) -> "Transcriber":
        """`model` is a packed model's directory, or another model's folder or name on the hub.

        A model that was trained with a class of your own needs it again, as `file.py:Class`.
        `hot_words` is a file of phrases to favour.
        """
        given = Settings.from_stored(
            {"hot_words": _path(hot_words, "hot_words")} if hot_words else {}, "load"
        )
        with OwnGenerator():  # for the initial weights, which the model's own replace
            shipped = open_model(_path(model, "model"), _device(device), given, model_module)
        choose_precision(shipped.recognizer.model)
        return cls(shipped)

    def transcribe(
        self,
        audio: str | os.PathLike[str] | np.ndarray,
        sample_rate: int | None = None,
        *,
        channel: int | None = None,
        audio_track: int | str | None = None,
    ) -> Transcript:
        """Take a file, or a mono waveform with its sample rate: floats within ±1, int16 or int32.

        A file's channels count from 0, and are averaged if none is chosen. Of a video's
        several tracks, `audio_track` is a language such as "en", or a number from 0.
        """
        if not isinstance(audio, str | os.PathLike):
            require_channel(channel, channels=1)
            return self.transcribe_blocks(self._blocks(audio, sample_rate))
        chosen = None if audio_track is None else str(audio_track)
        track = TrackChoice(chosen, self.model.recognizer.options.language)
        blocks = stream_audio(Path(audio), self.model.sample_rate, channel, track)
        return self.transcribe_blocks(blocks)

    def transcribe_blocks(self, blocks: Iterable[np.ndarray]) -> Transcript:
        """Take a waveform at the model's own sample rate, a part at a time."""
        pieces = self.model.cut(blocks)
        opening = [*islice(pieces, _PIECES_FOR_LANGUAGE)]
        language = self._language_of(opening)
        model = self.model.speaking(language) if language else self.model
        return Transcript(tuple(filter(None, passages_of(model, chain(opening, pieces)))))

    def stream(self, sample_rate: int, *, endpoint_seconds: float = 1.0) -> LiveTranscription:
        """Start to recognise live speech, with a model that was trained in chunks."""
        endpoints = Settings.from_stored({"endpoint_seconds": endpoint_seconds}, "stream")
        return LiveTranscription(self.model, sample_rate, endpoints.get(EndpointOptions))

    def features(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        """The encoder's input, as an exported model takes it: (frames, size)."""
        return self.model.input_of(np.concatenate([*self._blocks(samples, sample_rate)]))

    def _blocks(self, samples: np.ndarray, rate: int | None) -> list[np.ndarray]:
        samples = as_floats(samples)
        if not rate:
            raise UserError("samples must be given with their sample_rate")
        require_usable(rate)
        return in_blocks(samples, rate, self.model.sample_rate)

    @torch.inference_mode()
    def _language_of(self, opening: list[AudioSegment]) -> str | None:
        """One for a whole recording, since a short piece alone is easily mistaken."""
        recognizer = self.model.recognizer
        if len(opening) < 2 or recognizer.options.language or not recognizer.model.detects_language:
            return None
        speech = self.model.input_of(np.concatenate([piece.samples for piece in opening]))
        features, lengths = pad_matrices([speech])
        return recognizer.model.detect_language(
            features.to(next(recognizer.model.parameters())), lengths
        )
