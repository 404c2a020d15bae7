"""Which utterances are joined into a training window.

A decoder that is trained on short clips learns to stop early. Windows have the lengths that it
will meet: whole ones that cut an utterance off, as runtimes that slide over a recording make
them, chunks that end in a pause, and single clips.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

_LENGTH_CLASSES = 120  # in a full window
TIMESTAMPS_PER_UTTERANCE = 2


class _Mix(NamedTuple):
    full: float  # shares of the windows. The others are chunks
    single: float
    min_chunk: float  # of a full window
    padded: float  # the share of the shorter windows that get silence, as in other runtimes


# A short window costs a model that pads as much as a full one. To one that does not, it is what
# is new, so half of its speech comes as single clips.
_PADDED_MIX, _TRUE_LENGTH_MIX = _Mix(0.35, 0.1, 0.6, 0), _Mix(0.05, 0.85, 1 / 6, 0.03)


class WindowLimits(NamedTuple):
    """What a model can take at once."""

    frames: int  # of 10 ms
    tokens: int
    is_padded: bool  # it pads every input to `frames` itself
    has_timestamps: bool


class Slot(NamedTuple):
    """A window's place in an epoch: its kind, and its part of the epoch's order of utterances."""

    places: slice
    frames: int  # at most, with any padding
    is_full: bool
    is_padded: bool


@dataclass(frozen=True, eq=False)
class WindowPlan:
    """Slots for windows, which each epoch fills anew with every utterance once.

    An utterance trades places only with others of its language and about its size. So a slot's
    length never changes, and neither do the batches.
    """

    slots: list[Slot]
    order: np.ndarray  # the utterances, as they first fill the slots
    classes: np.ndarray  # of each utterance
    languages: np.ndarray  # of each utterance, as numbers

    @classmethod
    def of(
        cls, frames: np.ndarray, tokens: np.ndarray, names: Sequence[str], limits: WindowLimits
    ) -> "WindowPlan":
        """Plan windows for utterances of these sizes and languages. No window mixes languages."""
        rng, step = np.random.default_rng(0), limits.frames / _LENGTH_CLASSES
        # In some scripts the tokens run out before the window does.
        as_frames = (tokens + TIMESTAMPS_PER_UTTERANCE) * limits.frames / limits.tokens
        sizes = np.ceil(np.maximum(frames, as_frames) / step).astype(int).clip(max=_LENGTH_CLASSES)
        languages = np.unique(names, return_inverse=True)[1]
        order = np.lexsort((rng.random(len(frames)), languages))
        edges = np.concatenate([[0], sizes[order].cumsum()]) / _LENGTH_CLASSES
        language_ends = np.bincount(languages).cumsum()
        mix = _PADDED_MIX if limits.is_padded else _TRUE_LENGTH_MIX
        slots: list[Slot] = []
        first = 0
        while first < len(order):
            kind, length, padding = rng.random(3)
            is_full = kind < mix.full and limits.has_timestamps
            room = 0 if kind > 1 - mix.single else 1 - (1 - mix.min_chunk) * length
            last = int(edges.searchsorted(edges[first] + (1 if is_full else room), "right")) - 1
            last = min(max(last, first + 1), int(language_ends[languages[order[first]]]))
            is_padded = not is_full and padding < mix.padded
            share = 1 if is_full or is_padded or limits.is_padded else edges[last] - edges[first]
            slots.append(Slot(slice(first, last), round(share * limits.frames), is_full, is_padded))
            first = last
        return cls(slots, order, languages * (_LENGTH_CLASSES + 1) + sizes, languages)

    def utterances_of(self, slot: int, seed: tuple[int, ...]) -> list[int]:
        return self._order(seed)[self.slots[slot].places].tolist()

    def any_like(self, utterance: int, rng: np.random.Generator) -> int:
        """Draw an utterance of the same language."""
        return int(rng.choice(self._of_language(int(self.languages[utterance]))))

    @lru_cache(maxsize=2)  # noqa: B019, a plan lives as long as its process
    def _order(self, seed: tuple[int, ...]) -> np.ndarray:
        shuffled = np.lexsort((np.random.default_rng(seed).random(len(self.order)), self.classes))
        order = np.empty_like(self.order)
        order[self.classes[self.order].argsort(kind="stable")] = shuffled
        return order

    @lru_cache(maxsize=128)  # noqa: B019
    def _of_language(self, language: int) -> np.ndarray:
        return np.flatnonzero(self.languages == language)
