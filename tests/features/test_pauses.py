import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asrkit.features.pauses import cut_at_pauses

RATE = 8000


def recording(plan, noise=0.001):
    """Seconds of speech and of pause in turn. Gives the samples, and which of them are speech."""
    rng = np.random.default_rng(0)
    is_speech = np.concatenate([np.full(int(s * RATE), n % 2 == 0) for n, s in enumerate(plan)])
    syllables = 0.15 + 0.1 * np.sin(2 * np.pi * 4 * np.arange(len(is_speech)) / RATE)
    samples = rng.normal(size=len(is_speech)) * np.where(is_speech, syllables, noise)
    return samples.astype(np.float32), is_speech


def pieces_of(samples, longest, block=3001):
    blocks = (samples[start : start + block] for start in range(0, len(samples), block))
    return list(cut_at_pauses(blocks, RATE, longest))


@given(
    st.lists(st.floats(0.3, 9), min_size=1, max_size=12),
    st.sampled_from([0, 0.001]),
    st.integers(500, 99_999),
)
def test_no_speech_is_lost_or_repeated_and_no_piece_is_too_long(plan, noise, block):
    samples, is_speech = recording(plan, noise)
    heard = np.zeros(len(samples), int)
    for start, piece in pieces_of(samples, 5, block):
        assert len(piece) <= 5 * RATE and (piece == samples[start : start + len(piece)]).all()
        heard[start : start + len(piece)] += 1
    assert heard.max() == 1 and (heard[is_speech] == 0).sum() < 0.15 * RATE


def test_cuts_fall_in_pauses_and_long_silence_is_passed_over():
    samples, is_speech = recording([2, 0.2, 1, 0.8, 3, 20, 3, 0.15, 1, 0.3, 3])
    pieces = pieces_of(samples, 6)
    edges = [edge for start, piece in pieces for edge in (start, start + len(piece))]
    assert not is_speech[edges[1:-1]].any()
    assert [round(len(piece) / RATE) for _, piece in pieces] == [4, 4, 5, 3]


def test_a_short_pause_is_cut_where_a_noisier_voice_begins():
    (clean, _), (noisy, _) = recording([4, 0.15]), recording([0, 0.15, 4], noise=0.015)
    same = pieces_of(np.concatenate([clean, clean[::-1]] * 6), 40)
    changed = pieces_of(np.concatenate([clean, noisy] * 6), 40)
    assert len(changed[0].samples) / RATE == pytest.approx(4.15, abs=0.15) and len(same) < 7


def test_a_short_recording_stays_whole_and_digital_silence_is_nothing():
    samples, _ = recording([1, 2, 1])
    assert [len(piece) for _, piece in pieces_of(samples, 5)] == [len(samples)]
    assert pieces_of(np.zeros(RATE), 5) == pieces_of(np.zeros(60 * RATE), 5) == []


def test_only_a_little_is_read_ahead():
    samples, read = recording([2, 1] * 40)[0], []
    blocks = (read.append(n) or block for n, block in enumerate(samples.reshape(-1, RATE)))
    assert all(len(read) - start / RATE < 8 for start, _ in cut_at_pauses(blocks, RATE, 5))
