"""Character and word error rates during validation, as sums and counts."""

import torch
from torch import Tensor

from asrkit.data.batch import TextBatch
from asrkit.formats.spacing import is_unspaced
from asrkit.formats.vocabulary import Vocabulary
from asrkit.scoring.alignment import count_errors
from asrkit.scoring.score import split_units
from asrkit.text.tokenizers import joiner_for


class ErrorRates:
    def __init__(self, vocabulary: Vocabulary, characters: bool, words: bool) -> None:
        self._vocabulary = vocabulary
        self._join = joiner_for(vocabulary.tokens)
        asked = (("cer", "char", characters), ("wer", "word", words))
        self._units = {name: unit for name, unit, wanted in asked if wanted}

    def counts(self, batch: TextBatch) -> dict[str, float]:
        references = self._texts(batch.transcripts())
        return {
            name: sum(len(_split(said, unit, said)) for said in references)
            for name, unit in self._units.items()
        }

    def sums(self, batch: TextBatch, hypotheses: list[list[int]]) -> dict[str, Tensor]:
        pairs = [*zip(self._texts(batch.transcripts()), self._texts(hypotheses), strict=True)]
        return {
            name: torch.tensor(sum(_errors(said, heard, unit) for said, heard in pairs))
            for name, unit in self._units.items()
        }

    def _texts(self, rows: list[list[int]]) -> list[str]:
        vocabulary = self._vocabulary
        spoken = ([i for i in row if i not in vocabulary.special] for row in rows)
        return [self._join(vocabulary.decode(row)) for row in spoken] if self._units else []


def _errors(reference: str, hypothesis: str, unit: str) -> int:
    return count_errors(_split(reference, unit, reference), _split(hypothesis, unit, reference))


def _split(text: str, unit: str, reference: str) -> list[str]:
    """Split a text into units. Its reference decides whether spaces count, not the batch."""
    return split_units(text, unit, spaces=not is_unspaced(reference))
