"""CTC segmentation (Kürzinger et al. 2020): where a long recording says each of its utterances."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asrkit.errors import UserError
from asrkit.search.alignment import viterbi

MAX_CELLS = 2**32  # frames x window, a byte each
_GAP = -1  # the label of what lies between utterances
_GAP_COST = 2.0  # in a gap a frame may be any token, for this much less than the likeliest


class Located(NamedTuple):
    start: int
    end: int  # the frame after its last token
    score: float  # the mean log-probability of its worst stretch


def segment(
    log_probs: np.ndarray,
    utterances: Sequence[Sequence[int]],
    blank: int,
    window: int,
    stretch: int,
) -> list[Located] | None:
    """Find utterances, in order and none empty, in (frames, vocabulary) scores.

    Speech that the transcript lacks may lie before, between and after them. Only `window` states,
    two for each token, are kept around the likeliest. None means that no path stayed within them.
    """
    labels, firsts = [_GAP], []
    for tokens in utterances:
        firsts.append(len(labels))
        labels += [label for token in tokens for label in (token, blank)]
        labels[-1] = _GAP
    if len(log_probs) * (window := min(window, len(labels))) > MAX_CELLS:
        cause = f"{len(log_probs):,} frames in a window of {window:,} are over {MAX_CELLS:,} cells"
        raise UserError(cause, cure="Cut the recording, or lower min-window-size.")
    in_gap = np.maximum(log_probs[:, blank], log_probs.max(axis=1) - _GAP_COST)
    scores, states = np.column_stack([log_probs, in_gap]), np.array(labels)
    path = viterbi(scores, states, window)
    if path is None:
        return None
    along = scores[np.arange(len(path)), states[path]]
    starts = path.searchsorted(firsts)
    ends = path.searchsorted([*(first - 1 for first in firsts[1:]), len(states) - 1])
    return [
        Located(int(start), int(end), _worst_mean(along[start:end], stretch))
        for start, end in zip(starts, ends, strict=True)
    ]


def _worst_mean(values: np.ndarray, stretch: int) -> float:
    stretch = min(stretch, len(values))
    return float(np.convolve(values, np.full(stretch, 1 / stretch), "valid").min())
