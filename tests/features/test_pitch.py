"""Pitch beside real Kaldi's. Kaldi's random noise on the third feature is turned off."""

import subprocess

import kaldiio
import numpy as np
import pytest
import soundfile

from asrkit.audio.reading import read_audio
from asrkit.audio.waveforms import resample
from asrkit.config import Settings
from asrkit.features.fbank import Fbank, FbankOptions
from asrkit.formats.tables import write_table
from tests.helpers import ROOT


def correlations(recordings, directory, peer, flags=()):
    """Of each pitch feature, over all frames; and the median absolute difference."""
    options = Settings.from_command_line(["--pitch", *flags], [FbankOptions]).get(FbankOptions)
    rate = round(options.sample_frequency)
    for name, samples in recordings.items():
        soundfile.write(directory / f"{name}.wav", resample(samples, 16000, rate), rate)
    write_table(directory / "wav.scp", {name: f"{name}.wav" for name in recordings})
    for program, *arguments in (
        ("compute-kaldi-pitch-feats", *flags, "scp:wav.scp", "ark:raw"),
        ("process-kaldi-pitch-feats", "--delta-pitch-noise-stddev=0", "ark:raw", "ark:pitch"),
    ):
        subprocess.run([peer(program), *arguments], cwd=directory, check=True)
    fbank, pairs = Fbank(options), []
    for name, theirs in kaldiio.load_ark(str(directory / "pitch")):
        ours = fbank(read_audio(directory / f"{name}.wav")[0])
        assert ours.shape[1] == 83 and 0 <= len(theirs) - len(ours) <= 1
        pairs.append((ours[:, 80:], theirs[: len(ours)]))
    ours, theirs = map(np.concatenate, zip(*pairs, strict=True))
    assert len(pairs) == len(recordings) and np.median(np.abs(ours - theirs), 0).max() < 1e-3
    return [np.corrcoef(ours[:, n], theirs[:, n])[0, 1] for n in range(3)]


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--sample-frequency=8000", "--min-f0=60", "--max-f0=350", "--snip-edges=false"],
        ["--sample-frequency=22050", "--frame-shift=20", "--frame-length=40"],
    ],
)
def test_pitch_is_kaldis(tmp_path, peer, flags):
    audio, rng = ROOT / "egs/demo/asr1/corpus/audio", np.random.default_rng(0)
    voices = {n: soundfile.read(audio / f"{n}.ogg", frames=40_003)[0] for n in ("adam", "linda")}
    noisy = {name: 0.9 * v + rng.normal(scale=0.003, size=len(v)) for name, v in voices.items()}
    assert min(correlations(noisy, tmp_path, peer, flags)) > 0.99


@pytest.mark.parametrize("step", [60, pytest.param(1, marks=pytest.mark.slow)])
def test_pitch_is_kaldis_on_an4(tmp_path, peer, shared, step):
    paths = sorted((shared / "corpora" / "an4").rglob("*.flac"))[::step]
    found = correlations({path.stem: read_audio(path)[0] for path in paths}, tmp_path, peer)
    print(len(paths), "utterances:", found)
    assert min(found) > 0.99


def test_a_rising_tone_is_voiced_and_rises():
    seconds = np.arange(16000) / 16000
    tone = np.sin(2 * np.pi * 120 * 2**seconds / np.log(2))  # an octave a second, from 120 Hz
    voicing, _, change = Fbank(FbankOptions(pitch=True))(tone)[10:-10, 80:].T
    assert voicing.max() < -0.8
    assert change.mean() == pytest.approx(10 * np.log(2) / 100, rel=0.05)


@pytest.mark.parametrize(("samples", "frames"), [(0, 0), (399, 0), (400, 1), (1500, 7)])
def test_silence_of_any_length_has_finite_pitch(samples, frames):
    features = Fbank(FbankOptions(pitch=True))(np.zeros(samples))
    assert features.shape == (frames, 83) and np.isfinite(features).all()
