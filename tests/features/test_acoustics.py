"""Padding, reverberation and noise, on waveforms and on filterbanks."""

import pickle

import numpy as np
import pytest
import soundfile

from asrkit.errors import UserError
from asrkit.features.cmvn import Cmvn
from asrkit.features.fbank import Fbank, FbankOptions
from asrkit.features.noises import GeneratedRooms
from asrkit.features.pipeline import FeaturePipeline
from asrkit.features.preprocess import Preprocess
from tests.sound import RATE, say

SPEECH = say("A B C D A", np.random.default_rng(0))


def pipeline(deltas=False, **options):
    options = FbankOptions(num_mel_bins=24, **options)
    features = Fbank(options)(SPEECH)
    return FeaturePipeline(options, Cmvn(features.mean(axis=0), features.std(axis=0)), deltas)


def steps(*given, features=None):
    certain = [{"probability": 1} | step for step in given]
    return Preprocess.from_stored(certain, "here").for_input(features, None if features else RATE)


def on_waveform(preprocess, seed=0):
    return preprocess(SPEECH[:, None], np.random.default_rng(seed))[:, 0]


def snr(noise):
    return 10 * np.log10(SPEECH.var() / noise.var())


def test_noise_covers_its_range_of_ratios():
    noisy = steps({"type": "noise", "min_snr": 5, "max_snr": 20})
    ratios = [snr(on_waveform(noisy, seed) - SPEECH) for seed in range(60)]
    assert 4.99 < min(ratios) < 7 and 18 < max(ratios) < 20.01


def test_a_step_comes_as_often_as_its_probability_says():
    noisy = steps({"type": "noise", "probability": 0.25})
    assert 35 < sum((on_waveform(noisy, seed) != SPEECH).any() for seed in range(200)) < 65


@pytest.mark.parametrize("colour", [lambda x: x, lambda x: np.convolve(x, np.ones(6) / 6)])
def test_noise_in_filterbanks_is_as_if_added_to_the_waveform(tmp_path, colour):
    soundfile.write(tmp_path / "n.wav", colour(np.random.default_rng(1).normal(0, 0.1, RATE)), RATE)
    step = {"type": "noise", "min_snr": 10, "max_snr": 10, "files": [str(tmp_path)]}
    front_end = pipeline()
    mixed = steps(step, features=front_end)(front_end(SPEECH), np.random.default_rng(0))
    real = front_end(on_waveform(steps(step)))
    decibels = 4.34 * (mixed - real).mean(axis=0) * front_end.cmvn.deviation
    assert np.abs(decibels).max() < 1.5


def test_a_room_is_the_same_in_both_forms_and_does_not_move_the_speech(tmp_path):
    response = np.zeros(RATE // 2)
    response[[800, 800 + 1920]] = 0.5, 0.25
    soundfile.write(tmp_path / "room.flac", response, RATE)
    step, front_end = {"type": "reverb", "files": [str(tmp_path / "room.flac")]}, pipeline()
    heard, wanted = on_waveform(steps(step)), SPEECH + 0.5 * np.pad(SPEECH, (1920, 0))[:-1920]
    assert np.allclose(heard, wanted * SPEECH.std() / wanted.std(), atol=1e-4)
    mixed = steps(step, features=front_end)(front_end(SPEECH), np.random.default_rng(0))
    real = front_end(heard)
    assert np.abs(mixed - real).mean() < 0.5 * np.abs(front_end(SPEECH) - real).mean()


def test_generated_rooms_die_away():
    for index in range(8):
        direct, *tail = GeneratedRooms().waveform(index, 8000)
        early, *_, late = (np.square(part).sum() for part in np.array_split(tail, 4))
        assert direct == 1 and 0.03 < early <= 1 and late < 1e-3 * early


def test_padding_is_silence_or_quiet_noise_around_the_same_samples():
    padded = steps({"type": "pad", "max_seconds": 0.5, "min_snr": 30, "silent_share": 0.5})
    lengths, silent = [], 0
    for seed in range(40):
        samples = on_waveform(padded, seed)
        start = np.flatnonzero(samples == SPEECH[0])[0]
        before, same, after = np.split(samples, [start, start + len(SPEECH)])
        padding = np.concatenate([before, after])
        assert np.array_equal(same, SPEECH) and (not padding.any() or snr(padding) > 29.9)
        lengths.append([len(before), len(after)])
        silent += not padding.any()
    assert np.sum(lengths, axis=1).max() <= RATE / 2 and np.max(lengths, axis=0).min() > RATE / 4
    assert 10 < silent < 30


@pytest.mark.parametrize("options", [{}, {"deltas": True}, {"use_energy": True}, {"pitch": True}])
def test_every_front_end_keeps_its_speech_and_gets_its_own_digital_silence(options):
    front_end = pipeline(**options)
    features = front_end(SPEECH)
    features.flags.writeable = False
    pad = {"type": "pad", "silent_share": 1, "max_seconds": 5}
    padded = steps(pad, features=front_end)(features, np.random.default_rng(0))
    start = np.abs(padded - features[10]).sum(axis=1).argmin() - 10
    assert np.allclose(padded[start + 4 : start + len(features) - 4], features[4:-4], atol=1e-3)
    assert np.allclose(padded[0, :24], front_end(np.zeros(RATE))[0, :24], atol=1e-3)
    everything = steps(pad, {"type": "reverb"}, {"type": "noise"}, features=front_end)
    first, second = (
        preprocess(features, np.random.default_rng(1))
        for preprocess in (everything, pickle.loads(pickle.dumps(everything)))
    )
    assert np.isfinite(first).all() and first.dtype == np.float32 and np.array_equal(first, second)


def test_recordings_of_any_length_and_rate_are_found_in_a_folder(tmp_path):
    (folder := tmp_path / "my noises" / "fans").mkdir(parents=True)
    time = np.arange(25 * 8000) / 8000
    whistle = 0.1 * np.sin(2 * np.pi * np.where(time < 20, 300, 700) * time)
    soundfile.write(folder / "long.WAV", np.column_stack([whistle, whistle]), 8000)
    soundfile.write(folder / "click.flac", 0.1 * np.sin(2 * np.pi * np.arange(160) / 8), RATE)
    soundfile.write(folder / "silent.wav", np.zeros(RATE), RATE)
    (folder / "LICENSE").write_text("not audio")
    (folder / "._long.WAV").write_text("left by macOS")
    step = {"type": "noise", "files": [str(folder.parent)]}
    noisy, front_end = steps(step), pipeline()
    noises = [on_waveform(noisy, seed) - SPEECH for seed in range(40)]
    peaks = {round(np.abs(np.fft.rfft(n)).argmax() * RATE / len(n), -2) for n in noises}
    assert peaks == {0, 300, 700, 2000}
    noisy, rng = steps(step, features=front_end), np.random.default_rng(0)
    assert all(np.isfinite(noisy(front_end(SPEECH), rng)).all() for _ in range(20))


@pytest.mark.parametrize(
    ("process", "message"),
    [
        ("{type: time_mask}, {type: noise}", "Move it above 'time_mask'"),
        ("{type: noise, min_snr: 40}", "min_snr 40 is above max_snr 30"),
        ("{type: noise, files: gone.wav}", "gone.wav: cannot be read"),
        ("{type: reverb, files: [empty]}", "empty: holds no audio files"),
        ("{type: noise, files: 'touch ran |'}", "ends in '|'"),
        ("{type: pad}", "Give --cmvn"),
    ],
)
def test_mistakes_are_named_before_training(tmp_path, monkeypatch, process, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "conf").write_text(f"process: [{process}]")
    with pytest.raises(UserError) as raised:
        Preprocess.read(tmp_path / "conf").for_input(None, None)
    assert message in str(raised.value) and not (tmp_path / "ran").exists()


def test_noise_keeps_to_the_bandwidth_of_the_speech():
    noisy = Preprocess.from_stored([{"type": "noise", "probability": 1}], "here")
    for seed in range(5):
        noise = on_waveform(noisy.for_input(None, RATE, bandwidth=4000), seed) - SPEECH
        lower, upper = np.array_split(np.abs(np.fft.rfft(noise * np.hanning(len(noise)))) ** 2, 2)
        assert upper.sum() < 1e-5 * lower.sum()
