"""CTC segmentation (Kürzinger et al. 2020): where a long recording says each of its utterances."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from asrkit.errors import UserError
from asrkit.search.alignment import frames_in, viterbi, with_gaps

MAX_CELLS = 2**32  # frames x window, a byte each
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
    labels, gaps = with_gaps(utterances, blank)
    if len(log_probs) * (window := min(window, len(labels))) > MAX_CELLS:
        cause = f"{len(log_probs):,} frames in a window of {window:,} are over {MAX_CELLS:,} cells"
        raise UserError(cause, cure="Cut the recording, or lower min-window-size.")
    in_gap = np.maximum(log_probs[:, blank], log_probs.max(axis=1) - _GAP_COST)
    scores = np.column_stack([log_probs, in_gap])
    if (path := viterbi(scores, labels, window)) is None:
        return None
    along = scores[np.arange(len(path)), labels[path]]
    return [
        Located(start, end, _worst_mean(along[start:end], stretch))
        for (_, start), (end, _) in pairwise(frames_in(path, gaps).tolist())
    ]


def _worst_mean(values: np.ndarray, stretch: int) -> float:
    stretch = min(stretch, len(values))
    return float(np.convolve(values, np.full(stretch, 1 / stretch), "valid").min())
