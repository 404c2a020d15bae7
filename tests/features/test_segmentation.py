"""Voice activity detection, and cutting recordings by it."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from asrkit.features.segmentation import cut_recording
from tests.sound import RATE, say

DEMO = Path(__file__).parents[2] / "egs" / "demo" / "asr1" / "corpus"


def sentences_of(voice):
    """Each has 0.1 s of silence at either end."""
    samples, _ = soundfile.read(DEMO / "audio" / f"{voice}.ogg", dtype="float32")
    with (DEMO / "utterances.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["voice"] == voice]
    return np.split(samples, [round(float(row["start"]) * RATE) for row in rows[1:]])


def hiss(seconds, level=0.002):
    return np.random.default_rng(0).normal(0, level, round(seconds * RATE)).astype(np.float32)


def spans_of(parts, longest, block=16001, rate=RATE):
    """Each piece's start and end, in seconds."""
    samples = soxr.resample(np.concatenate(parts), RATE, rate)
    blocks = (samples[start : start + block] for start in range(0, len(samples), block))
    spans = []
    for start, piece in cut_recording(blocks, rate, longest):
        assert len(piece) <= longest * rate
        assert np.array_equal(piece, samples[start : start + len(piece)].astype(np.float32))
        spans.append([start / rate, (start + len(piece)) / rate])
    return np.array(spans).reshape(-1, 2)


def ends_of(parts):
    return np.cumsum([len(part) for part in parts]) / RATE


@pytest.mark.slow
def test_the_detector_is_sileros_and_leaves_torch_alone():
    program = f"""
import sys, numpy, soundfile
from asrkit.features.vad import VoiceActivityDetector
samples = soundfile.read({str(DEMO / "audio" / "f2.ogg")!r}, 512 * 90, dtype="float32")[0]
blocks = numpy.split(samples.reshape(-1, 512), [1, 40])
ours = numpy.concatenate(list(map(VoiceActivityDetector(), blocks)))
assert "torch" not in sys.modules
import silero_vad, torch
theirs = silero_vad.load_silero_vad().audio_forward(torch.from_numpy(samples), 16000)[0].numpy()
assert numpy.ptp(ours) > 0.9 and abs(ours - theirs).max() < 1e-3
"""
    subprocess.run([sys.executable, "-c", program], check=True)


# The detector loses whole words of f1 and edward.
@pytest.mark.parametrize(
    ("voice", "rate"), [("annie", 16000), ("m2", 8000), ("f1", 16000), ("edward", 22050)]
)
def test_cuts_fall_between_sentences(voice, rate):
    sentences = sentences_of(voice)
    spans = spans_of(sentences, 5, rate=rate)
    assert spans[0, 0] == 0 and np.array_equal(spans[1:, 0], spans[:-1, 1])
    assert np.abs(spans[:, 1:] - ends_of(sentences)).min(axis=1).max() < 0.1
    assert len(spans) >= len(sentences) - 1


def test_a_model_of_long_pieces_gets_several_sentences_of_one_voice_and_room():
    muffled = [np.convolve(x, np.ones(8) / 40, "same") for x in sentences_of("zac")[:4]]
    turns = [np.concatenate(turn) for turn in (sentences_of("annie")[:4], muffled)] * 4
    ends = spans_of(turns, 40)[:, 1]
    assert np.abs(ends_of(turns)[:, None] - ends).min(axis=1).max() < 0.1 and len(ends) < 14


def test_a_faint_voice_after_a_loud_one_is_not_lost():
    faint = [np.convolve(x, np.ones(8) / 400, "same") for x in sentences_of("zac")[:4]]
    parts = [*sentences_of("annie")[:4], *faint] * 3
    assert np.diff(spans_of(parts, 5)).sum() == pytest.approx(ends_of(parts)[-1])


@settings(max_examples=8, deadline=None)
@given(
    st.lists(st.tuples(st.floats(0.1, 9), st.floats(0.05, 9)), min_size=1, max_size=4),
    st.sampled_from([2, 5]),
    st.integers(5000, 200_000),
)
def test_no_sound_is_lost_or_repeated_where_the_detector_hears_no_speech(plan, longest, block):
    parts = []
    for sound, pause in plan:
        parts += [say("A C " * round(2 * sound + 0.5), np.random.default_rng(0)), hiss(pause)]
    times = np.flatnonzero(np.abs(np.concatenate(parts)) > 0.1)[::50, None] / RATE
    starts, ends = spans_of(parts, longest, block).T
    assert (((starts <= times) & (times < ends)).sum(axis=1) == 1).all()


def test_speech_with_no_pause_is_still_cut_to_length():
    unbroken = [sentence[RATE // 8 : -RATE // 5] for sentence in sentences_of("annie")]
    assert np.diff(spans_of(unbroken, 2)).sum() == pytest.approx(ends_of(unbroken)[-1])


@pytest.mark.parametrize("seconds", [2, 30])
def test_silence_hiss_and_hum_are_nothing(seconds):
    time = np.arange(seconds * RATE) / RATE
    hum = sum(0.1 / n * np.sin(2 * np.pi * 120 * n * time) for n in range(1, 20))
    for noise in 0 * time, hiss(seconds, 0.3), hum, hiss(seconds, 0.05) * np.minimum(time, 1):
        assert not len(spans_of([noise], 5))


def test_long_pauses_are_passed_over_and_other_sounds_with_a_warning(caplog):
    first, second = (np.concatenate(sentences_of("annie")[n : n + 2]) for n in (1, 3))
    beeps = say("B D " * 10, np.random.default_rng(0))
    parts = [first, hiss(20, 0.02), second, hiss(4), beeps, hiss(4)]
    ends, spans = ends_of(parts), spans_of(parts, 5)
    assert spans[:, 0] == pytest.approx([0, 1.64, ends[1] - 0.2, ends[1] + 1.56], abs=0.2)
    assert spans[[1, 3], 1] == pytest.approx(ends[[0, 2]] + 0.2, abs=0.2)
    assert "no speech was detected: 3" in caplog.text


def test_a_short_recording_stays_whole_but_for_long_silence_at_its_ends():
    first, second = sentences_of("annie")[1:3]
    for parts in [hiss(0.5), first, hiss(2), second], [say("A", np.random.default_rng(0))]:
        assert spans_of(parts, 10).tolist() == [[0, ends_of(parts)[-1]]]
    assert spans_of([hiss(2), first, hiss(2)], 10)[0] == pytest.approx([1.95, 3.7], abs=0.1)
    recorded = np.pad(first, RATE // 2) + hiss(2.64)
    assert spans_of([np.pad(recorded, RATE)], 10).tolist() == [[1, 3.64]]
    assert not list(cut_recording([], RATE, 10)) and len(spans_of([hiss(0.01)], 10)) == 1


def test_only_a_little_is_read_ahead():
    samples, read = np.concatenate(sentences_of("annie") * 5), []
    blocks = (read.append(0) or samples[n : n + RATE] for n in range(0, len(samples), RATE))
    assert all(len(read) - start / RATE < 25 for start, _ in cut_recording(blocks, RATE, 5))


def test_the_size_of_the_blocks_adds_no_digital_silence_to_a_piece():
    parts = [np.pad(say("A B", np.random.default_rng(0)), 2 * RATE)] * 7
    whole = spans_of(parts, 5, block=100 * RATE)
    assert len(whole) == 7
    for block in range(9001, 140_000, 9000):
        assert np.array_equal(spans_of(parts, 5, block), whole), block
