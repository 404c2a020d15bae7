"""Following a text through made-up CTC scores, whose true alignment is known."""

import numpy as np
import pytest

from asrkit.search import following
from asrkit.search.following import Frames, TextFollower

SIZE = 30


def phrases_of(count, seed):
    rng = np.random.default_rng(seed)
    return [rng.integers(1, SIZE, rng.integers(10, 50)).tolist() for _ in range(count)]


def read_aloud(phrases, misheard=0.05):
    """Return blocks of frames a second long, and the frame at which each phrase starts."""
    rng, path, starts = np.random.default_rng(0), [], []
    for tokens in phrases:
        path += [0] * rng.integers(5, 40)
        starts.append(len(path))
        for token in tokens:
            path += [rng.integers(SIZE) if rng.random() < misheard else token, 0, 0]
    log_probs = np.where(np.eye(SIZE)[path], 0, -15.0).astype(np.float32)
    times = np.arange(len(path))[:, None] + [0, 1]
    parts = range(0, len(path), 700)
    return [Frames(log_probs[n : n + 700], times[n : n + 700]) for n in parts], starts


def assert_follows(text, spoken):
    """Each of `spoken` is a phrase's number, or tokens that the text lacks."""
    blocks, starts = read_aloud([text[n] if isinstance(n, int) else n for n in spoken])
    found = list(TextFollower(text, SIZE, 0)(blocks))
    expected = [(n, start) for n, start in zip(spoken, starts, strict=True) if isinstance(n, int)]
    assert [phrase.number for phrase in found] == [number for number, _ in expected]
    found_starts = [phrase.times[0, 0] for phrase in found]
    assert found_starts == pytest.approx([start for _, start in expected], abs=6)


def test_a_text_that_repeats_itself_is_followed_in_order():
    assert_follows(phrases_of(25, 1) * 4, list(range(100)))


def test_speech_that_the_text_lacks_is_passed_over():
    extra = phrases_of(70, 2)  # longer than a window
    assert_follows(phrases_of(40, 1), [*extra[:2], *range(20), *extra, *range(20, 40), extra[0]])


def test_text_that_was_not_read_is_passed_over():
    assert_follows(phrases_of(900, 1), [*range(300, 330), *range(332, 350), *range(700, 730)])


def test_chapters_may_be_read_in_another_order():
    assert_follows(phrases_of(500, 1), [*range(400, 430), *range(30)])


def test_another_text_is_not_found():
    assert_follows(phrases_of(300, 1), phrases_of(60, 2))


def test_the_work_grows_in_step_with_the_length(monkeypatch):
    cells, viterbi = [], following.viterbi

    def counting(scores, labels, *rest, **options):
        cells.append(len(scores) * len(labels))
        return viterbi(scores, labels, *rest, **options)

    monkeypatch.setattr(following, "viterbi", counting)
    assert_follows(phrases_of(100, 1), list(range(100)))
    short, cells[:] = list(cells), []
    assert_follows(phrases_of(400, 1), list(range(400)))
    assert sum(cells) < 5.5 * sum(short) and max(cells) < 1.2 * max(short)
