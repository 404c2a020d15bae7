"""Forced alignment of a recording of any length with a text that only roughly matches it.

A window moves along the frames, and is aligned with the phrases that come next. Speech that the
text lacks and phrases that were not read are passed over, each at a cost. If nothing fits, the
window's greedy transcript is looked up in the whole text. So the time is linear in the length, and
the memory does not grow with it.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from asrkit.search.alignment import Bypasses, frames_in, viterbi, with_gaps

_WINDOW = 3000  # frames
_SETTLED = 0.75  # of a window. A phrase that ends later is left to the next one
# Costs, in nats, beside the likeliest token of each frame
_UNWRITTEN_COST = 2.0  # a frame of speech that the text lacks
_UNREAD_COST = 0.3  # a token of a phrase that was not read
_MISHEARD_COST = 6.0  # at most, for a frame: a sure but wrong recogniser must not lose the phrase
_COMPACTNESS = 0.01  # gained by a frame between phrases, so that a misheard token stays near
_DISTINCT_GRAMS = 1e7  # the n-grams that are looked up are long enough for so many kinds
_MIN_AFTER_A_JUMP = 0.2  # of the window's speech must be found, or the jump was chance


class Frames(NamedTuple):
    log_probs: np.ndarray  # (frames, vocabulary)
    times: np.ndarray  # (frames, 2): the start and the end of each, in seconds


class FoundPhrase(NamedTuple):
    number: int
    times: np.ndarray  # (tokens, 2)


class TextFollower:
    """Keeps its place in the text, so that the next recording can go on from there."""

    def __init__(self, phrases: Sequence[Sequence[int]], vocabulary_size: int, blank: int) -> None:
        self.phrases = phrases
        self.blank = blank
        self._next = 0
        self._starts = np.cumsum([0, *map(len, phrases)])
        self._base = vocabulary_size
        self._order = max(math.ceil(math.log(_DISTINCT_GRAMS, vocabulary_size)), 3)
        self._grams = self._grams_of(np.fromiter(chain.from_iterable(phrases), np.int64))

    def __call__(self, recording: Iterable[Frames]) -> Iterator[FoundPhrase]:
        """Yield the phrases in the order spoken."""
        blocks, held = iter(recording), list[Frames]()
        while True:
            is_last = False
            while not is_last and sum(len(block.times) for block in held) < _WINDOW:
                block = next(blocks, None)
                is_last, held = block is None, held + ([block] if block else [])
            if not held:
                return
            log_probs, times = map(np.concatenate, zip(*held, strict=True))
            settled = len(times) if is_last else int(_SETTLED * _WINDOW)
            found = self._find(log_probs[:_WINDOW], settled)
            for number, spans in found:
                yield FoundPhrase(number, times[spans - [0, 1], [0, 1]])
            if is_last and not found:
                return
            done = int(found[-1][1][-1, 1]) if found else _WINDOW // 2
            held = [Frames(log_probs[done:], times[done:])] if done < len(times) else []

    def _find(self, log_probs: np.ndarray, settled: int) -> list[tuple[int, np.ndarray]]:
        greedy = greedy_runs(log_probs, self.blank)[0]
        if not len(greedy):
            return []
        scores = np.maximum(log_probs - log_probs.max(axis=1, keepdims=True), -_MISHEARD_COST)
        in_gap = np.maximum(scores[:, self.blank], -_UNWRITTEN_COST) + _COMPACTNESS
        scores = np.column_stack([scores, in_gap])
        found = self._align(scores, self._next, len(greedy), settled)
        if not found and (elsewhere := self._look_up(greedy)) is not None:
            found = self._align(scores, elsewhere, len(greedy), settled)
            if sum(len(spans) for _, spans in found) < _MIN_AFTER_A_JUMP * len(greedy):
                return []
        if found:
            self._next = found[-1][0] + 1
        return found

    def _align(
        self, scores: np.ndarray, first: int, greedy: int, settled: int
    ) -> list[tuple[int, np.ndarray]]:
        """Return the phrases that were read, each with the first and past-the-last frame of its
        tokens. The text offered is twice as long as the greedy path, to leave room for skips.
        """
        past_last = int(self._starts.searchsorted(self._starts[first] + 2 * greedy + 50))
        phrases = self.phrases[first:past_last]
        labels, gaps = with_gaps(phrases, self.blank)
        costs = [-_UNREAD_COST * len(tokens) for tokens in phrases]
        unread = Bypasses(gaps[:-1], gaps[1:], costs)
        path = viterbi(scores, labels, len(labels), unread, ends=gaps)
        assert path is not None
        found = []
        for number, (before, after) in enumerate(pairwise(gaps), first):
            spans = frames_in(path, range(before + 1, after, 2))
            if spans[-1, 0] < spans[-1, 1] <= settled:
                found.append((number, spans))
        return found

    def _look_up(self, greedy: np.ndarray) -> int | None:
        """The next phrase, going round, from which the text has about most of these n-grams."""
        hits = np.isin(self._grams, self._grams_of(greedy))
        if not hits.any():
            return None
        total = np.concatenate([[0], hits.cumsum()])
        starts = self._starts[:-1].clip(max=len(hits))
        within_reach = total[(starts + len(greedy)).clip(max=len(hits))] - total[starts]
        good = np.flatnonzero(within_reach >= 0.9 * within_reach.max())
        return int(good[good.searchsorted(self._next) % len(good)])

    def _grams_of(self, tokens: np.ndarray) -> np.ndarray:
        if len(tokens) < self._order:
            return tokens[:0]
        windows = np.lib.stride_tricks.sliding_window_view(tokens, self._order)
        return windows @ self._base ** np.arange(self._order)


def greedy_runs(log_probs: np.ndarray, blank: int) -> tuple[np.ndarray, np.ndarray]:
    """CTC's best path: its tokens, and the first frame of each."""
    path = log_probs.argmax(axis=1)
    starts = np.flatnonzero((path != blank) & (np.diff(path, prepend=blank) != 0))
    return path[starts], starts
