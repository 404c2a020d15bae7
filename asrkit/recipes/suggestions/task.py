"""What is known of the speech, the text and the model before any setting is suggested."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from asrkit.formats.spacing import is_unspaced
from asrkit.recipes.budget import Plan

Config = dict[str, Any]
FRAMES_PER_SECOND = 100
SCHEDULE: Config = {"lr-schedule": "cosine", "adam-beta2": 0.98, "patience": 0}
_SMALL_HOURS, _SMALL_OPEN_HOURS, _LARGE_HOURS = 3, 10, 30
_TRIGRAM_HOURS = 1
_FEW_NEW_WORDS, _FEW_WORDS = 0.02, 1000


@dataclass(frozen=True)
class Task:
    seconds: float
    transcripts: Sequence[str]
    pretrained: bool = False
    chosen_units: str | None = None
    chosen_epochs: int | None = None
    is_telephone_speech: bool = False
    has_decoder: bool = False  # a pretrained one, with its own tokens, as Whisper has
    keeps_subwords: bool = False  # of a pretrained CTC head, in place of the dictionary
    is_hybrid: bool = False  # it keeps its own CTC and decoder, as ESPnet2's do
    learning_rate: float | None = None  # that the pretrained model asks for
    language: str | None = None
    is_model_labelled: bool = False
    keeps_speech: bool = False  # other speech, which it must go on recognising
    is_new_language: bool = False  # to a model with a decoder
    unlabeled_seconds: float = 0  # of a study
    streams: bool = False
    plan: Plan | None = None  # that fits the fine-tuning to the machine

    @property
    def hours(self) -> float:
        return self.seconds / 3600

    @property
    def is_small(self) -> bool:
        return self.hours < _SMALL_HOURS

    @property
    def is_large(self) -> bool:
        return self.hours >= _LARGE_HOURS

    @cached_property
    def is_small_and_open(self) -> bool:
        """A little speech, from scratch, in words that are spelt out and spaced."""
        is_other = self.pretrained or self.units == "word"
        is_little = self.hours < _SMALL_OPEN_HOURS or self.streams
        return is_little and not (is_other or is_unspaced("".join(self.transcripts)))

    @cached_property
    def units(self) -> str:
        """Whole words where new speech is unlikely to hold new ones, as with commands."""
        if self.chosen_units:
            return self.chosen_units
        if self.pretrained or is_unspaced("".join(self.transcripts)):
            return "char"
        words = Counter(word for text in self.transcripts for word in text.split())
        said_once = list(words.values()).count(1)  # over all words, Good and Turing's estimate
        if said_once < _FEW_NEW_WORDS * words.total() and len(words) <= _FEW_WORDS:
            return "word"
        return "unigram" if self.is_large else "char"

    @property
    def has_trigram_over_subwords(self) -> bool:
        """A few transcripts would only pull a pretrained model away from the words it knows."""
        return self.keeps_subwords and self.hours >= _TRIGRAM_HOURS

    def epochs(self, batch_frames: int, updates: int, at_least: int, at_most: int) -> int:
        batches = math.ceil(self.seconds * FRAMES_PER_SECOND / batch_frames)
        return self.chosen_epochs or min(max(updates // batches, at_least), at_most)
