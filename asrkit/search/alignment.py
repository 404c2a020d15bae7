"""Forced alignment: the frames in which CTC most likely says each token of a known transcript."""

from collections.abc import Sequence

import numpy as np

from asrkit.search.interface import Span

_SKIP = 2  # a move is the number of states that it advances


def force_align(log_probs: np.ndarray, tokens: Sequence[int], blank: int) -> list[Span] | None:
    """Align (frames, vocabulary) scores. None means that the frames cannot spell the tokens."""
    labels = np.full(2 * len(tokens) + 1, blank)
    labels[1::2] = tokens
    path = viterbi(log_probs, labels, window=len(labels))
    if path is None:
        return None
    starts, ends = (np.searchsorted(path, range(1, len(labels), 2), s) for s in ("left", "right"))
    return [
        Span(int(start), int(end), float(np.exp(log_probs[start:end, token].max())))
        for token, start, end in zip(tokens, starts, ends, strict=True)
    ]


def viterbi(scores: np.ndarray, labels: np.ndarray, window: int) -> np.ndarray | None:
    """Each frame's state on the best path through blank, token, blank, ..., if there is a path.

    A state is scored by the column that its label names. A path stays, steps, or skips the blank
    between two different tokens. Only `window` states are kept, in a band that follows the best.
    """
    skip_cost = np.full(len(labels), -np.inf)
    skip_cost[3::2] = np.where(labels[3::2] == labels[1:-2:2], -np.inf, 0.0)
    moves, lows = np.zeros((len(scores), window), np.int8), np.zeros(len(scores), int)
    best, low = np.full(len(labels) + 2, -np.inf), 0  # state s is at s + 2
    best[2] = 0.0
    for frame, row in enumerate(scores):
        band = slice(low, low + window)
        stay, step, skip = best[2:][band], best[1:][band], best[band] + skip_cost[band]
        nearer = np.maximum(stay, step)
        moves[frame], lows[frame] = np.where(skip > nearer, _SKIP, step > stay), low
        best[2:][band] = arrived = np.maximum(nearer, skip) + row[labels[band]]
        best[low : low + 2] = -np.inf
        low = min(max(low, low + int(arrived.argmax()) - window // 2), len(labels) - window)
    state = len(labels) - 1 - int(best[-2] > best[-1])
    if best[state + 2] == -np.inf:
        return None
    path = np.zeros(len(scores), int)
    for frame in reversed(range(len(scores))):
        path[frame] = state
        state -= int(moves[frame, state - lows[frame]])
    return path
