"""Segments of a long recording cost what they hold, and not what the recording does."""

import tracemalloc
from contextlib import closing

import numpy as np
import pytest
import soundfile

from asrkit.audio import decoders, ffmpeg
from asrkit.audio.recording import Recording
from asrkit.audio.waveforms import join
from asrkit.errors import UserError
from asrkit.formats.segments import Segment
from asrkit.formats.tables import write_table
from asrkit.formats.wav_entries import entry_at_speed
from asrkit.report.clips import clips_of
from tests.helpers import run
from tests.media import RATE, encode, error_of, read_entry, speech

SECONDS = 60
# Far ahead, behind, overlapping, at the very start, and to the end
TIMES = [(40, 42), (3, 12.5), (11, 13), (0, 1), (41, 43), (49, None), (30.01, 30.02)]
CODINGS = {"m4a": ("ipod", "alac"), "mp3": ("mp3", "libmp3lame"), "ts": ("mpegts", "mp2")}


@pytest.fixture(scope="module")
def entries(tmp_path_factory):
    folder, samples = tmp_path_factory.mktemp("long"), np.resize(speech(7), SECONDS * RATE)
    entries = {form: str(folder / f"a.{form}") for form in ("wav", "flac", *CODINGS)}
    for form, path in entries.items():
        if form in CODINGS:
            encode(path, samples, *CODINGS[form])
        else:
            soundfile.write(path, samples, RATE)
    faster = {f"faster {form}": entry_at_speed(entries[form], 1.1) for form in ("flac", "ts")}
    return entries | faster | {"command": f"cat {entries['wav']} |"}


@pytest.fixture
def decoded(monkeypatch):
    """The lengths of the blocks that decoders give."""
    lengths = []
    for decoder in (decoders._Libsndfile, ffmpeg.Ffmpeg):

        def blocks(self, *span, original=decoder.blocks):
            for block in original(self, *span):
                lengths.append(len(block))
                yield block

        monkeypatch.setattr(decoder, "blocks", blocks)
    return lengths


def read(entry, times):
    segments = [Segment("a", *each) for each in times]
    with closing(Recording(entry, segments, None)) as recording:
        return [join(recording.blocks(segment)) for segment in segments]


@pytest.mark.parametrize("form", ["wav", "flac", *CODINGS, "faster flac", "faster ts", "command"])
def test_segments_in_any_order_are_those_of_the_whole(entries, form):
    whole, rate = read_entry(entries[form])
    for (start, end), found in zip(TIMES, read(entries[form], TIMES), strict=True):
        expected = whole[round(start * rate) : end and round(end * rate)]
        assert len(found) == len(expected) and error_of(found, expected) < 1e-3
    for times in ((50, 70), (100, 101), (100, None)):
        with pytest.raises(UserError, match=rf"past the end of 'a' \({len(whole) / rate:.2f} s"):
            read(entries[form], [times])


@pytest.mark.parametrize("form", ["wav", "flac", "m4a", "mp3", "faster flac"])
def test_a_late_segment_is_sought(entries, decoded, form):
    read(entries[form], [(45, 47)])
    assert 2 <= sum(decoded) / RATE < 10


def test_what_cannot_seek_is_decoded_once_even_backwards(entries, decoded):
    read(entries["ts"], [(start, start + 3) for start in range(56, -1, -2)])
    assert sum(decoded) / RATE == pytest.approx(SECONDS, abs=1.1)


def test_damage_is_named_for_the_segments_that_it_spoils(tmp_path):
    samples = np.resize(speech(7), SECONDS * RATE)
    samples[30 * RATE] = np.nan
    soundfile.write(path := tmp_path / "a.wav", samples, RATE, "FLOAT")
    spoilt, sound = segments = Segment("a", 29, 31), Segment("a", 31, 33)
    with closing(Recording(str(path), segments, None)) as recording:
        with pytest.raises(UserError, match=r"a\.wav: holds samples that are not numbers"):
            join(recording.blocks(spoilt))
        np.testing.assert_array_equal(join(recording.blocks(sound)), samples[31 * RATE : 33 * RATE])


@pytest.mark.slow
@pytest.mark.parametrize("entry", ["{}", "cat {} |", "sox {} -t wav - speed 0.9 |"])
def test_no_command_holds_the_recording_of_a_segment(tmp_path, shipped, tones, entry):
    clip = soundfile.read(tones.audio("s0-00"), dtype="int16")[0]
    soundfile.write(tmp_path / "long.wav", np.resize(clip, samples := 1200 * RATE), RATE)
    data, model = tmp_path / "data", f"--model={shipped / 'exp/tones/model'}"
    tables = {"wav.scp": entry.format(tmp_path / "long.wav"), "segments": "a 900 902", "text": "A"}
    for name, line in tables.items():
        write_table(data / name, {"a": line})
    run("transcribe", model, tones.audio("s0-00"))  # so that imports are not counted
    tracemalloc.start()
    try:
        run("evaluate", model, data, tmp_path / "scored")
        run("label", model, data, tmp_path / "labelled")
        run("transcribe", model, "--allow-commands=true", data)
        run("fbank", data, tmp_path / "fbank")
        assert clips_of(data, ["a"], allow_commands=True)
        assert tracemalloc.get_traced_memory()[1] < 2 * samples
    finally:
        tracemalloc.stop()
