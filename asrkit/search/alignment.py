"""Forced alignment: the frames in which CTC most likely says each token of a known transcript."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asrkit.search.interface import Span

GAP = -1  # the label of what lies between utterances or phrases: the last column of the scores
_JUMP = 2  # any other move is the number of states that it advances


def force_align(log_probs: np.ndarray, tokens: Sequence[int], blank: int) -> list[Span] | None:
    """Align (frames, vocabulary) scores. None means that the frames cannot spell the tokens."""
    labels = np.full(2 * len(tokens) + 1, blank)
    labels[1::2] = tokens
    path = viterbi(log_probs, labels, window=len(labels))
    if path is None:
        return None
    spans = frames_in(path, range(1, len(labels), 2))
    return [
        Span(int(start), int(end), float(np.exp(log_probs[start:end, token].max())))
        for token, (start, end) in zip(tokens, spans, strict=True)
    ]


def with_gaps(sequences: Sequence[Sequence[int]], blank: int) -> tuple[np.ndarray, list[int]]:
    """Return the labels of token sequences that lie between gaps, and the states of the gaps."""
    labels, gaps = [GAP], [0]
    for tokens in sequences:
        labels += [label for token in tokens for label in (token, blank)]
        labels[-1] = GAP
        gaps.append(len(labels) - 1)
    return np.array(labels), gaps


def frames_in(path: np.ndarray, states: Sequence[int]) -> np.ndarray:
    """Return (states, 2): the path's first frame in each state, and the one past its last."""
    return np.column_stack([path.searchsorted(states, side) for side in ("left", "right")])


class Bypasses(NamedTuple):
    """Ways from a blank straight to a later one, each with its log-probability."""

    sources: Sequence[int] = ()
    targets: Sequence[int] = ()
    scores: Sequence[float] = ()


def viterbi(
    scores: np.ndarray,
    labels: np.ndarray,
    window: int,
    bypasses: Bypasses = Bypasses(),
    ends: Sequence[int] = (),
) -> np.ndarray | None:
    """Each frame's state on the best path through blank, token, blank, ..., if there is a path.

    A state is scored by the column that its label names. A path stays, steps, or jumps: over the
    blank between two different tokens, or along a bypass. Only `window` states are kept, in a band
    that follows the best; bypasses need them all. It ends in one of `ends`, or of the last two.
    """
    jump_from, jump_score = np.arange(len(labels)) - 2, np.full(len(labels), -np.inf)
    jump_score[3::2] = np.where(labels[3::2] == labels[1:-2:2], -np.inf, 0.0)
    targets = list(bypasses.targets)
    jump_from[targets], jump_score[targets] = bypasses.sources, bypasses.scores
    moves, lows = np.zeros((len(scores), window), np.int8), np.zeros(len(scores), int)
    best, low = np.full(len(labels) + 2, -np.inf), 0  # state s is at s + 2
    best[2], jump_place = 0.0, jump_from + 2
    for frame, row in enumerate(scores):
        band = slice(low, low + window)
        stay, step = best[2:][band], best[1:][band]
        jump = (best.take(jump_place[band]) if targets else best[band]) + jump_score[band]
        nearer = np.maximum(stay, step)
        moves[frame], lows[frame] = np.where(jump > nearer, _JUMP, step > stay), low
        best[2:][band] = arrived = np.maximum(nearer, jump) + row[labels[band]]
        best[low : low + 2] = -np.inf
        low = min(max(low, low + int(arrived.argmax()) - window // 2), len(labels) - window)
    state = max(ends or (len(labels) - 1, len(labels) - 2), key=lambda end: best[end + 2])
    if best[state + 2] == -np.inf:
        return None
    path = np.zeros(len(scores), int)
    for frame in reversed(range(len(scores))):
        path[frame] = state
        move = int(moves[frame, state - lows[frame]])
        state = int(jump_from[state]) if move == _JUMP else state - move
    return path
