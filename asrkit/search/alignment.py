"""Forced alignment: the frames in which CTC most likely says each token of a known transcript."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Span(NamedTuple):
    start: int
    end: int  # the frame after its last
    probability: float  # the highest that the token has in these frames


def force_align(log_probs: np.ndarray, tokens: Sequence[int], blank: int) -> list[Span] | None:
    """Align (frames, vocabulary) scores. None means that the frames cannot spell the tokens."""
    labels = np.full(2 * len(tokens) + 1, blank)
    labels[1::2] = tokens
    path = _best_path(log_probs[:, labels], labels)
    if path is None:
        return None
    starts, ends = (np.searchsorted(path, range(1, len(labels), 2), s) for s in ("left", "right"))
    return [
        Span(int(start), int(end), float(np.exp(log_probs[start:end, token].max())))
        for token, start, end in zip(tokens, starts, ends, strict=True)
    ]


def _best_path(scores: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """Viterbi over blank, token, blank, ... A path stays, steps, or skips a needless blank."""
    frames, states = scores.shape
    skip_cost = np.where(labels[2:] == labels[:-2], -np.inf, 0.0)
    arriving = np.full((3, states), -np.inf)
    moves = np.zeros((frames, states), np.int8)
    best = np.where(np.arange(states) == 0, 0.0, -np.inf)
    for frame in range(frames):
        arriving[0], arriving[1, 1:], arriving[2, 2:] = best, best[:-1], best[:-2] + skip_cost
        moves[frame] = arriving.argmax(axis=0)
        best = arriving.max(axis=0) + scores[frame]
    state = states - 1 - int(best[:-3:-1].argmax())
    if best[state] == -np.inf:
        return None
    path = np.zeros(frames, int)
    for frame in reversed(range(frames)):
        path[frame] = state
        state -= int(moves[frame, state])
    return path
