"""Character and word error rates during validation, as sums and counts."""

import torch
from torch import Tensor

from asrkit.data.batch import TextBatch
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
        return {
            name: sum(map(len, self._spell(batch.transcripts(), unit)))
            for name, unit in self._units.items()
        }

    def sums(self, batch: TextBatch, hypotheses: list[list[int]]) -> dict[str, Tensor]:
        sums = {}
        for name, unit in self._units.items():
            references = self._spell(batch.transcripts(), unit)
            sums[name] = torch.tensor(
                sum(map(count_errors, references, self._spell(hypotheses, unit)))
            )
        return sums

    def _spell(self, rows: list[list[int]], unit: str) -> list[list[str]]:
        vocabulary = self._vocabulary
        spoken = ([i for i in row if i not in vocabulary.special] for row in rows)
        return [split_units(self._join(vocabulary.decode(row)), unit) for row in spoken]
