"""Recognising many inputs in shared batches. A long recording is never held whole."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from asrkit.commands.inference.speech_inputs import SpeechInput
from asrkit.errors import UserError
from asrkit.features.segmentation import AudioSegment
from asrkit.formats.transcripts import Passage
from asrkit.inference.passages import passages_of
from asrkit.inference.shipped import ShippedModel

_PIECES_TOGETHER = 64


class Heard(NamedTuple):
    passages: list[Passage]
    is_cut: bool  # since the utterance is longer than the model takes


class _End(NamedTuple):
    """Follows an input's last piece."""

    speech: SpeechInput
    samples: int
    error: UserError | None


def hear(
    model: ShippedModel, inputs: Iterable[SpeechInput]
) -> Iterator[tuple[SpeechInput, Heard | UserError]]:
    """For each input in order, its passages or why it cannot be read."""
    stream, found = _pieces(model, inputs), list[Passage]()
    while some := [*islice(stream, 2 * _PIECES_TOGETHER)]:
        passages = passages_of(model, (each for each in some if isinstance(each, AudioSegment)))
        for each in some:
            if isinstance(each, _End):
                is_cut = each.samples > model.longest_piece * model.sample_rate
                yield each.speech, each.error or Heard(found, is_cut)
                found = []
            elif passage := next(passages):
                found.append(passage)


def _pieces(model: ShippedModel, inputs: Iterable[SpeechInput]) -> Iterator[AudioSegment | _End]:
    samples = 0

    def counted(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        nonlocal samples
        for block in blocks:
            samples += len(block)
            yield block

    for speech in inputs:
        samples = 0
        try:
            with speech.named_in_warnings():
                yield from model.cut(counted(speech.waveform(model.sample_rate)))
        except UserError as error:
            yield _End(speech, samples, error)
        else:
            yield _End(speech, samples, None)
