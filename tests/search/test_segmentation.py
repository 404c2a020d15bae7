"""CTC segmentation on made-up posteriors."""

import numpy as np
import pytest

from asrkit.errors import UserError
from asrkit.search.segmentation import segment


def posteriors(said):
    """One frame for each character: a digit is that token, and a dot the blank."""
    logits = 8 * np.eye(10)[[int(token) for token in said.replace(".", "0")]]
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def spans(said, *utterances, window=100):
    found = segment(posteriors(said), utterances, 0, window, stretch=3)
    return found and [(start, end) for start, end, _ in found]


def test_speech_that_the_transcript_lacks_is_skipped_wherever_it_is():
    assert spans("9.87..11.2...77.9..3.3.4..65", [1, 2], [3, 3, 4]) == [(6, 10), (19, 24)]


def test_an_utterance_does_not_reach_over_other_speech_for_a_token_that_it_lacks():
    assert spans("1.2.8..9.9.9.3", [1, 2, 3]) == [(0, 5)]


def test_utterances_may_touch_each_other_and_both_ends():
    assert spans("1234", [1, 2], [3, 4]) == [(0, 2), (2, 4)]
    assert spans("12.24", [1, 2], [2, 4]) == [(0, 2), (3, 5)]


def test_a_token_said_twice_needs_a_blank_between():
    assert spans("11", [1, 1]) is None and spans("1.1", [1, 1]) == [(0, 3)]


def test_a_wrong_text_scores_low_and_moves_no_other():
    first, wrong, last = segment(
        posteriors(".1.2...3.4.5...6.7."), [[1, 2], [3, 9, 5], [6, 7]], 0, 99, 3
    )
    assert (first[:2], last[:2]) == ((1, 4), (15, 18))
    assert wrong.score < -2 and min(first.score, last.score) > -0.01


def test_a_narrow_window_follows_a_long_recording():
    rng, said, expected = np.random.default_rng(0), "9." * 100, []
    utterances = rng.integers(1, 8, (60, 5)).tolist()
    for tokens in utterances:
        expected.append((len(said), len(said) + 9))
        said += ".".join(map(str, tokens)) + "." + "8." * rng.integers(4)
    assert spans(said, *utterances, window=20) == expected


def test_a_search_too_large_is_refused_before_it_starts():
    with pytest.raises(UserError, match="Cut the recording"):
        segment(np.zeros((70_000, 2)), [[1] * 35_000], 0, window=70_000, stretch=3)
