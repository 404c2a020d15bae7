"""From audio of any length to timed text."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from asrkit.data.batch import pad_matrices
from asrkit.errors import UserError
from asrkit.features.audio import stream_audio
from asrkit.features.segmentation import AudioSegment, cut_recording
from asrkit.features.waveforms import in_blocks, require_channel, require_sane, require_usable
from asrkit.formats.transcripts import Passage, Transcript, Word
from asrkit.inference.shipped import ShippedModel, open_model
from asrkit.inference.words import timed_words
from asrkit.runtime import release_freed_memory
from asrkit.search.interface import Hypothesis

_BATCH_SECONDS = 30  # with padding. It bounds the memory; a longer piece goes alone


@dataclass(frozen=True)
class Transcriber:
    """Transcribes with a packed model, or a CTC model of transformers'."""

    model: ShippedModel

    @classmethod
    def load(
        cls, model: str | os.PathLike[str], device: str = "cpu", *, model_module: str | None = None
    ) -> "Transcriber":
        """`model` is a packed model's directory, or a CTC model's folder or name on the hub.

        A model that was trained with a class of your own needs it again, as `file.py:Class`.
        """
        return cls(open_model(os.fspath(model), torch.device(device), model_module=model_module))

    def transcribe(
        self,
        audio: str | os.PathLike[str] | np.ndarray,
        sample_rate: int | None = None,
        *,
        channel: int | None = None,
    ) -> Transcript:
        """Take a file, or a mono waveform with its sample rate: floats within ±1, int16 or int32.

        A file's channels count from 0, and are averaged if none is chosen.
        """
        if isinstance(audio, np.ndarray):
            require_channel(channel, channels=1)
            return self.transcribe_blocks(self._blocks(audio, sample_rate))
        return self.transcribe_blocks(stream_audio(Path(audio), self.model.sample_rate, channel))

    def transcribe_blocks(self, blocks: Iterable[np.ndarray]) -> Transcript:
        """Take a waveform at the model's own sample rate, a part at a time."""
        pieces = cut_recording(blocks, self.model.sample_rate, self.model.longest_seconds)
        passages: list[Passage] = []
        for batch in self._batches(pieces):
            passages += self._recognize(batch)
            release_freed_memory()
        return Transcript(tuple(passages))

    def features(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        """The encoder's input, as an exported model takes it: (frames, size)."""
        return self.model.input_of(np.concatenate([*self._blocks(samples, sample_rate)]))

    def _blocks(self, samples: np.ndarray, rate: int | None) -> list[np.ndarray]:
        if samples.dtype.kind == "i" and samples.itemsize in (2, 4):
            samples = samples.astype(np.float32) / 2 ** (8 * samples.itemsize - 1)
        if not rate or samples.ndim != 1 or samples.dtype.kind != "f":
            cause = (
                "samples must be one row of floats, int16 or int32, given with their sample_rate"
            )
            raise UserError(cause)
        require_usable(rate)
        require_sane(samples)
        return in_blocks(samples.astype(np.float32, copy=False), rate, self.model.sample_rate)

    def _batches(self, pieces: Iterable[AudioSegment]) -> Iterator[list[AudioSegment]]:
        batch: list[AudioSegment] = []
        for piece in pieces:
            padded = (len(batch) + 1) * max(len(each.samples) for each in (*batch, piece))
            is_full = len(batch) >= self.model.recognizer.most_rows
            if batch and (is_full or padded > _BATCH_SECONDS * self.model.sample_rate):
                yield batch
                batch = []
            batch.append(piece)
        if batch:
            yield batch

    @torch.inference_mode()
    def _recognize(self, pieces: list[AudioSegment]) -> Iterator[Passage]:
        recognizer = self.model.recognizer
        network, weight = recognizer.model, next(recognizer.model.parameters())
        inputs = ((piece, self.model.input_of(piece.samples)) for piece in pieces)
        heard = [(piece, x) for piece, x in inputs if len(x) >= network.encoder.shortest_input]
        if not heard:
            return
        features, lengths = pad_matrices([x for _, x in heard])
        encoded = network.encoder(features.to(weight), lengths)
        found = zip(heard, recognizer.search(encoded), encoded.lengths.tolist(), strict=True)
        for (piece, _), nbest, frames in found:
            if nbest and (passage := self._passage(piece, nbest[0], frames)).text:
                yield passage

    def _passage(self, piece: AudioSegment, best: Hypothesis, frames: int) -> Passage:
        model = self.model
        start, seconds = piece.start / model.sample_rate, len(piece.samples) / model.sample_rate
        tokens, words = model.description.vocabulary.decode(best.tokens), tuple[Word, ...]()
        if best.spans:
            step = seconds / frames
            timed = timed_words(
                tokens, best.spans, model.join, lambda n: round(start + n * step, 3)
            )
            words = tuple(timed)
        return Passage(model.join(tokens), round(start, 3), round(start + seconds, 3), words)
