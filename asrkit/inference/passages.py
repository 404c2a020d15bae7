"""From pieces of speech to passages of text, a batch at a time."""

import math
from collections.abc import Iterable, Iterator

import torch

from asrkit.data.batch import pad_matrices
from asrkit.features.segmentation import AudioSegment
from asrkit.formats.transcripts import Passage, Word
from asrkit.inference.shipped import ShippedModel
from asrkit.inference.words import timed_words
from asrkit.machine.runtime import release_freed_memory
from asrkit.search.interface import Hypothesis

_BATCH_SECONDS = 30  # with padding. It bounds the memory; a longer piece goes alone
_SORTED_SECONDS = 300  # are sorted by length together, for less padding


def passages_of(model: ShippedModel, pieces: Iterable[AudioSegment]) -> Iterator[Passage | None]:
    """One for each piece, in order. It is None where no word is heard."""
    pieces = iter(pieces)
    while some := _next_pieces(pieces, _SORTED_SECONDS * model.sample_rate):
        order = sorted(range(len(some)), key=lambda index: len(some[index].samples))
        batches = _batches(model, (some[index] for index in order))
        passages = (passage for batch in batches for passage in _recognize(model, batch))
        found = dict(zip(order, passages, strict=True))
        yield from (found[index] for index in range(len(some)))
        release_freed_memory()


def _next_pieces(pieces: Iterator[AudioSegment], samples: int) -> list[AudioSegment]:
    some = []
    while samples > 0 and (piece := next(pieces, None)):
        some.append(AudioSegment(piece.start, piece.samples.copy()))  # not a view of far more
        samples -= len(piece.samples)
    return some


def _batches(model: ShippedModel, pieces: Iterable[AudioSegment]) -> Iterator[list[AudioSegment]]:
    batch: list[AudioSegment] = []
    # Where every piece is padded alike, only their number counts.
    is_padded = model.recognizer.model.encoder.pads_to_longest
    max_samples = math.inf if is_padded else _BATCH_SECONDS * model.sample_rate
    for piece in pieces:
        padded = (len(batch) + 1) * max(len(each.samples) for each in (*batch, piece))
        is_full = len(batch) >= model.recognizer.max_batch_size
        if batch and (is_full or padded > max_samples):
            yield batch
            batch = []
        batch.append(piece)
    if batch:
        yield batch


@torch.inference_mode()
def _recognize(model: ShippedModel, pieces: list[AudioSegment]) -> list[Passage | None]:
    recognizer = model.recognizer
    encoder, weight = recognizer.model.encoder, next(recognizer.model.parameters())
    inputs = [model.input_of(piece.samples) for piece in pieces]
    passages: list[Passage | None] = [None] * len(pieces)
    if heard := [row for row, x in enumerate(inputs) if len(x) >= encoder.shortest_input]:
        features, lengths = pad_matrices([inputs[row] for row in heard])
        encoded = encoder(features.to(weight), lengths)
        found = zip(heard, recognizer.search(encoded), encoded.lengths.tolist(), strict=True)
        for row, nbest, frames in found:
            start = pieces[row].start / model.sample_rate
            end = start + len(pieces[row].samples) / model.sample_rate
            if nbest and (passage := passage_of(model, nbest[0], start, end, frames)).text:
                passages[row] = passage
    if encoder.sample_rate and not encoder.pads_to_longest:  # large tensors, of ever new sizes
        release_freed_memory()
    return passages


def passage_of(
    model: ShippedModel, best: Hypothesis, start: float, end: float, frames: int
) -> Passage:
    tokens, words = model.description.vocabulary.decode(best.tokens), tuple[Word, ...]()
    if best.spans:
        step = (end - start) / frames
        timed = timed_words(tokens, best.spans, model.join, lambda n: round(start + n * step, 3))
        words = tuple(timed)
    times = round(start, 3), round(end, 3)
    confidence = round(best.confidence(model.recognizer.options.penalty), 4)
    return Passage(model.join(tokens), *times, words, best.language, confidence)
