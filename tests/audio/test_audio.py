import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asrkit.audio.reading import measure, read_audio, stream_audio
from asrkit.audio.waveforms import resample
from asrkit.errors import UserError
from tests.helpers import ROOT

FORMS = {
    "8 bit": ("WAV", "PCM_U8"),
    "24 bit": ("WAV", "PCM_24"),
    "32 bit": ("WAV", "PCM_32"),
    "float": ("WAV", "FLOAT"),
    "flac": ("FLAC", None),
    "sphere": ("NIST", None),
    "ogg": ("OGG", "VORBIS"),
    "mp3": ("MP3", None),
}


@pytest.fixture(scope="module")
def speech():
    path = ROOT / "egs/demo/asr1/corpus/audio/adam.ogg"
    return soundfile.read(path, frames=150_000, dtype="float32")[0]  # more than one block


@pytest.fixture(params=FORMS)
def saved(request, tmp_path, speech):
    container, coding = FORMS[request.param]
    soundfile.write(tmp_path / "it's $a é.wav", speech, 16000, coding, format=container)
    return tmp_path / "it's $a é.wav"


def test_every_form_gives_the_samples_whatever_its_name(saved, speech, monkeypatch):
    monkeypatch.setattr("asrkit.audio.waveforms._BLOCK_FRAMES", 10_000)
    samples, rate = read_audio(saved)
    assert (rate, measure(str(saved)).seconds) == (16000, len(speech) / 16000)
    assert np.std(samples - speech) < 0.2 * np.std(speech)
    error = 2e-6 if soundfile.info(saved).format == "MP3" else 0  # which has another decoder
    np.testing.assert_allclose(samples, soundfile.read(saved, dtype="float32")[0], atol=error)


@pytest.mark.parametrize("rate", [16000, 11025])
def test_a_stream_is_the_whole_file(saved, rate):
    blocks = list(stream_audio(saved, rate))
    assert len(blocks) > 1 and all(len(block) and block.dtype == np.float32 for block in blocks)
    np.testing.assert_allclose(
        np.concatenate(blocks), resample(*read_audio(saved), rate), atol=1e-5
    )


def test_a_cut_file_is_named_before_any_of_it_is_used(saved):
    saved.write_bytes(saved.read_bytes()[: saved.stat().st_size * 9 // 10])
    for read in (read_audio, lambda p: next(stream_audio(p, 8000)), lambda p: measure(str(p))):
        with pytest.raises(UserError, match=r"é\.wav: is cut short"):
            read(saved)


@pytest.mark.parametrize("length", [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\0\xf0\xff\x7f"])
def test_a_wav_that_was_written_to_a_pipe_is_whole(tmp_path, speech, length):
    soundfile.write(tmp_path / "a.wav", speech, 16000)
    wav = (tmp_path / "a.wav").read_bytes()
    (tmp_path / "b.raw").write_bytes(wav[:40] + length + wav[44:])
    np.testing.assert_equal(read_audio(tmp_path / "b.raw"), read_audio(tmp_path / "a.wav"))


def test_flac_that_was_written_to_a_pipe_is_whole(tmp_path, speech):
    soundfile.write(tmp_path / "a.flac", speech, 16000)
    flac = (tmp_path / "a.flac").read_bytes()
    (tmp_path / "b.flac").write_bytes(flac[:22] + bytes(20) + flac[42:])  # no length, no checksum
    np.testing.assert_equal(read_audio(tmp_path / "b.flac"), read_audio(tmp_path / "a.flac"))
    assert measure(str(tmp_path / "b.flac")).seconds == len(speech) / 16000


def test_a_stream_holds_little_of_a_long_file(tmp_path):
    soundfile.write(tmp_path / "long.wav", np.zeros((44100 * 120, 2), np.int16), 44100)
    tracemalloc.start()
    samples = sum(map(len, stream_audio(tmp_path / "long.wav", 16000)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert samples == 16000 * 120 and peak < (tmp_path / "long.wav").stat().st_size / 4


def test_a_path_is_never_a_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="No such file"):
        next(stream_audio(Path("touch ran |"), 16000))
    assert not (tmp_path / "ran").exists()
