"""CTC segmentation (Kürzinger et al. 2020): where a long recording says each of its utterances."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asrkit.errors import UserError

MOST_CELLS = 2**32  # frames x window, a byte each
_GAP = -1  # the label of what lies between utterances
_GAP_COST = 2.0  # in a gap a frame may be any token, for this much less than the likeliest
_SKIP = 2  # a move is the number of states that it advances


class Found(NamedTuple):
    start: int
    end: int  # the frame after its last token
    score: float  # the mean log-probability of its worst stretch


def segment(
    log_probs: np.ndarray,
    utterances: Sequence[Sequence[int]],
    blank: int,
    window: int,
    stretch: int,
) -> list[Found] | None:
    """Find utterances, in order and none empty, in (frames, vocabulary) scores.

    Speech that the transcript lacks may lie before, between and after them. Only `window` states,
    two for each token, are kept around the likeliest. None means that no path stayed within them.
    """
    labels, firsts = [_GAP], []
    for tokens in utterances:
        firsts.append(len(labels))
        labels += [label for token in tokens for label in (token, blank)]
        labels[-1] = _GAP
    in_gap = np.maximum(log_probs[:, blank], log_probs.max(axis=1) - _GAP_COST)
    scores, states = np.column_stack([log_probs, in_gap]), np.array(labels)
    path = _best_path(scores, states, min(window, len(states)))
    if path is None:
        return None
    along = scores[np.arange(len(path)), states[path]]
    starts = path.searchsorted(firsts)
    ends = path.searchsorted([*(first - 1 for first in firsts[1:]), len(states) - 1])
    return [
        Found(int(start), int(end), _worst_mean(along[start:end], stretch))
        for start, end in zip(starts, ends, strict=True)
    ]


def _best_path(scores: np.ndarray, labels: np.ndarray, window: int) -> np.ndarray | None:
    """Viterbi in a band that follows the best state."""
    if len(scores) * window > MOST_CELLS:
        cause = f"{len(scores):,} frames in a window of {window:,} are over {MOST_CELLS:,} cells"
        raise UserError(cause, cure="Cut the recording, or lower min-window-size.")
    skip_cost = np.full(len(labels), -math.inf)
    skip_cost[3::2] = np.where(labels[3::2] == labels[1:-2:2], -math.inf, 0.0)
    moves, lows = np.zeros((len(scores), window), np.int8), np.zeros(len(scores), int)
    best, low = np.full(len(labels) + 2, -math.inf), 0  # state s is at s + 2
    best[2] = 0.0
    for frame, row in enumerate(scores):
        band = slice(low, low + window)
        stay, step, skip = best[2:][band], best[1:][band], best[band] + skip_cost[band]
        nearer = np.maximum(stay, step)
        moves[frame], lows[frame] = np.where(skip > nearer, _SKIP, step > stay), low
        best[2:][band] = arrived = np.maximum(nearer, skip) + row[labels[band]]
        best[low : low + 2] = -math.inf
        low = min(max(low, low + int(arrived.argmax()) - window // 2), len(labels) - window)
    state = len(labels) - 1 - int(best[-2] > best[-1])
    if best[state + 2] == -math.inf:
        return None
    path = np.zeros(len(scores), int)
    for frame in reversed(range(len(scores))):
        path[frame] = state
        state -= int(moves[frame, state - lows[frame]])
    return path


def _worst_mean(values: np.ndarray, stretch: int) -> float:
    stretch = min(stretch, len(values))
    return float(np.convolve(values, np.full(stretch, 1 / stretch), "valid").min())
