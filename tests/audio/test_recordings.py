"""Recordings as phones, browsers, cameras and crashed recorders leave them."""

import io
import os
import resource
import struct
import subprocess
import sys
import threading
import tracemalloc

import av
import numpy as np
import pytest
import soundfile

from asrkit.audio.excerpts import read_excerpt
from asrkit.audio.reading import measure, read_audio, stream_audio
from asrkit.audio.waveforms import resample
from asrkit.bin.main import main
from asrkit.errors import UserError
from asrkit.formats.ark import write_ark
from asrkit.formats.data_json import read_data_json
from asrkit.formats.tables import write_table
from asrkit.formats.utterances import Excerpt
from tests.helpers import run
from tests.media import RATE, encode, error_of, shorten_sphere, speech

FORMATS = {
    "m4a": ("ipod", "aac", {"movflags": "faststart"}),
    "video": ("mp4", "aac", {"video": True, "movflags": "faststart"}),
    "webm": ("webm", "libopus", {}),
    "live webm": ("webm", "libopus", {"live": "1"}),
    "mp3": ("mp3", "libmp3lame", {}),
    "alac": ("ipod", "alac", {"movflags": "faststart"}),
    "wavpack": ("wv", "wavpack", {}),
}


def saved_as(form, path, samples=None, **more):
    container, codec, options = FORMATS[form]
    return encode(
        path, speech() if samples is None else samples, container, codec, **options, **more
    )


def heard(path, channel=None):
    return np.concatenate([*stream_audio(path, RATE, channel)])


def as_bytes(samples, form, subtype=None, rate=RATE):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=form)
    return file.getvalue()


@pytest.mark.parametrize("form", FORMATS)
def test_ffmpegs_formats_are_read_whole_in_parts_and_as_a_stream(tmp_path, form):
    path = saved_as(form, tmp_path / "it's $a é.wav")
    samples, rate = read_audio(path)
    assert len(samples) / rate == measure(str(path)).seconds == pytest.approx(6, abs=0.07)
    assert error_of(heard(path), speech()) < 0.25
    np.testing.assert_allclose(heard(path), resample(samples, rate, RATE), atol=1e-5)
    for start, end in [(0.5, 1.25), (3.21, 4.5), (5, None), (5.5, 6.3)]:
        part = samples[round(start * rate) : end and round(end * rate)]
        found = read_excerpt(path, Excerpt(start, end), rate)
        assert len(found) == len(part) and error_of(found, part) < 0.05
    with pytest.raises(UserError, match=r"lies past the end of .* \(6.0"):
        read_excerpt(path, Excerpt(20, 21), rate)


@pytest.mark.parametrize("form", ["m4a", "video", "webm", "alac"])
def test_a_container_that_is_cut_short_is_named(tmp_path, form):
    path = saved_as(form, tmp_path / "a", speech(2))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    with pytest.raises(UserError, match="a: is cut short"):
        next(stream_audio(path, RATE))


@pytest.mark.parametrize(("container", "codec"), [("ipod", "aac"), ("ogg", "libopus")])
def test_so_is_one_that_no_library_opens_without_its_end(tmp_path, container, codec):
    path = encode(tmp_path / "a", speech(1), container, codec)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UserError, match="a: is cut short"):
        measure(str(path))


@pytest.mark.parametrize("endian", ["BIG", "LITTLE"])
def test_au_is_checked_in_either_byte_order(tmp_path, endian):
    soundfile.write(path := tmp_path / "a.au", speech(1), RATE, endian=endian)
    path.write_bytes(content := 2 * path.read_bytes())
    assert measure(str(path)).seconds == 2
    path.write_bytes(content[:-RATE])
    with pytest.raises(UserError, match=r"is cut short: 0\.50 of 1\.00 s"):
        measure(str(path))


def test_an_id3_tag_in_front_of_flac_changes_nothing(tmp_path):
    (plain := tmp_path / "a").write_bytes(as_bytes(speech(1), "FLAC"))
    (tagged := tmp_path / "b").write_bytes(b"ID3\3\0\0\0\0\0\x20" + bytes(32) + plain.read_bytes())
    np.testing.assert_array_equal(heard(tagged), heard(plain))


def test_an_ordinary_wav_is_not_parsed_twice(tmp_path, monkeypatch):
    monkeypatch.setattr("asrkit.audio.containers._split", None)
    (path := tmp_path / "a").write_bytes(as_bytes(speech(1), "WAV", "FLOAT"))
    np.testing.assert_array_equal(heard(path), speech(1))


@pytest.mark.parametrize("form", ["WAV", "WAVEX", "NIST", "AIFF", "AU", "CAF", "W64", "RF64"])
@pytest.mark.parametrize(("subtype", "width"), [("PCM_16", 2), ("PCM_24", 3)])
def test_a_file_may_lack_milliseconds_and_not_seconds(tmp_path, form, subtype, width):
    stereo = np.column_stack([speech(3)] * 2)
    (path := tmp_path / "a").write_bytes(content := as_bytes(stereo, form, subtype))
    whole, frame = heard(path), 2 * width
    assert not measure(str(path)).missing
    for lost in (320 * frame, 1120 * frame - 1):  # the second ends within a sample
        path.write_bytes(content[:-lost])
        np.testing.assert_array_equal(heard(path), whole[: -lost // frame])
        assert measure(str(path)).missing == pytest.approx(lost / frame / RATE, abs=0.001)
    path.write_bytes(content[: -RATE * frame])
    with pytest.raises(UserError, match=r"a: is cut short: 2.00 of 3.00 s"):
        measure(str(path))


@pytest.mark.parametrize("kept", [44, 45, 244])
def test_a_short_clip_that_has_lost_most_of_itself_is_named(tmp_path, kept):
    (path := tmp_path / "a").write_bytes(as_bytes(speech(0.1), "WAV")[:kept])
    with pytest.raises(UserError, match="a: is cut short"):
        measure(str(path))


def test_files_that_are_a_little_short_are_counted_once(tmp_path, shipped, capsys):
    (folder := tmp_path / "clips").mkdir()
    for name, lost in {"a": 640, "b": 0, "c": 2240}.items():
        (folder / f"{name}.wav").write_bytes(as_bytes(speech(1), "WAV")[: -lost or None])
    data, model = tmp_path / "data", f"--model={shipped / 'exp/tones/model'}"
    for command in (
        ["data", "import", folder, data],
        ["fbank", data, tmp_path / "fbank"],
        ["transcribe", model, folder],
        ["transcribe", model, data],
    ):
        run(*command)
        said = capsys.readouterr().err
        assert said.count("shorter") == said.count("2 recordings are up to 70 ms shorter") == 1
    assert (data / "utt2dur").read_text().split()[1::2] == ["0.98", "1", "0.93"]


def test_compressed_sphere_is_lossless_and_whole(tmp_path):
    samples = np.round(speech(1.024) * 32767).astype(np.int16)
    (path := tmp_path / "a.sph").write_bytes(content := shorten_sphere(samples))
    np.testing.assert_array_equal(read_audio(path)[0] * 32768, samples)
    np.testing.assert_array_equal(
        read_excerpt(path, Excerpt(0.5, 1), RATE), heard(path)[8000:16000]
    )
    path.write_bytes(content[:-10_000])
    with pytest.raises(UserError, match=r"a\.sph: is (cut short|damaged)"):
        measure(str(path))
    path.write_bytes(shorten_sphere(samples, "ulaw,embedded-shorten-v2.00"))
    with pytest.raises(UserError, match="sph2pipe"):
        measure(str(path))


@pytest.mark.parametrize(
    "form", ["WAV", "FLAC", "OGG", "MP3", "NIST", "AIFF", "AU", "webm", "alac"]
)
@pytest.mark.parametrize("second", [2, 1, 3])
def test_files_that_were_joined_are_read_to_the_end_of_the_last(tmp_path, form, second):
    parts = [tmp_path / "first", tmp_path / "second"]
    for path, seconds in zip(parts, (2, second), strict=True):
        if form in FORMATS:
            saved_as(form, path, speech(seconds))
        else:
            path.write_bytes(as_bytes(speech(seconds), form))
    (joined := tmp_path / "joined").write_bytes(b"".join(path.read_bytes() for path in parts))
    (samples, rate), expected = read_audio(joined), [read_audio(path)[0] for path in parts]
    np.testing.assert_array_equal(samples, np.concatenate(expected))
    assert measure(str(joined)).seconds == pytest.approx(2 + second, abs=0.01)
    across = read_excerpt(joined, Excerpt(1.5, 2.5), rate)
    np.testing.assert_array_equal(across, samples[int(1.5 * rate) : int(2.5 * rate)])


@pytest.mark.parametrize("xing", ["0", "1"])
def test_joined_mp3s_may_have_tags_between_them_and_differ_in_form(tmp_path, xing):
    stereo = np.column_stack([resample(speech(2), RATE, 44100)] * 2)
    first = encode(tmp_path / "a", speech(2), "mp3", "libmp3lame", write_xing=xing)
    second = encode(tmp_path / "b", stereo, "mp3", "libmp3lame", 44100, write_xing=xing)
    first.write_bytes(first.read_bytes() + b"TAG".ljust(128, b"\0") + second.read_bytes())
    samples, rate = read_audio(first)
    assert len(samples) / rate == pytest.approx(4, abs=0.2)
    assert measure(str(first)).seconds == pytest.approx(len(samples) / rate, abs=0.06)
    assert np.std(samples[-2 * rate :]) == pytest.approx(np.std(speech(2)), rel=0.1)


def test_an_mp3_with_no_length_is_read_to_its_end(tmp_path):
    loud_start = np.concatenate([speech(1), np.zeros(4 * RATE, np.float32), speech(1)])
    content = as_bytes(loud_start, "MP3")
    (path := tmp_path / "a.mp3").write_bytes(content[content.index(content[:2], 100) :])
    assert b"Xing" not in path.read_bytes()
    assert len(heard(path)) / RATE == measure(str(path)).seconds == pytest.approx(6.1, abs=0.1)


@pytest.mark.parametrize(
    ("form", "marker", "offset", "layout"),
    [
        ("WAV", b"data", 4, "<I"),
        ("AIFF", b"SSND", 4, ">I"),
        ("CAF", b"data", 8, ">I"),
        ("AU", b".snd", 8, ">I"),
        ("FLAC", b"fLaC", 22, ">I"),
        ("MP3", b"Xing", 8, ">I"),
    ],
)
def test_a_header_that_states_too_little_is_not_believed(tmp_path, form, marker, offset, layout):
    content = bytearray(as_bytes(speech(4), form))
    at = content.index(marker) + offset
    struct.pack_into(layout, content, at, struct.unpack_from(layout, content, at)[0] // 8 * 4)
    (path := tmp_path / "a").write_bytes(content)
    assert len(heard(path)) / RATE == pytest.approx(4, abs=0.1)
    assert measure(str(path)).seconds == pytest.approx(4, abs=0.1)
    assert len(read_excerpt(path, Excerpt(3, 3.5), RATE)) == RATE // 2


@pytest.mark.parametrize(
    "tail", [b"bext" + struct.pack("<I", 9000) + b"x" * 9000, b"ID3" + b"\3" * 9000, bytes(511)]
)
def test_what_follows_a_wavs_samples_is_not_taken_for_more(tmp_path, tail):
    (path := tmp_path / "a.wav").write_bytes(as_bytes(speech(1), "WAV") + tail)
    assert len(heard(path)) == RATE


def test_a_pause_of_the_recorder_is_silence_so_that_later_times_hold(tmp_path):
    path = saved_as("webm", tmp_path / "a", speech(4), pause=(2, 5))
    assert measure(str(path)).seconds == pytest.approx(9, abs=0.02)
    for last in (heard(path)[8 * RATE :], read_excerpt(path, Excerpt(8, 9), RATE)):
        # Timestamps are in milliseconds.
        assert min(error_of(last, speech(4)[3 * RATE + lag :]) for lag in range(-16, 17)) < 0.25
    assert not read_excerpt(path, Excerpt(5, 6), RATE).any()
    with pytest.raises(UserError, match="timestamps jump by 100000 s"):
        heard(saved_as("webm", path, speech(4), pause=(2, 100_000)))


def test_the_samples_that_users_brought(shared):
    expected = {"mp3/joined.mp3": 8.1, "mp3/no_length_header.mp3": 8.6, "phone/memo.m4a": 4.0}
    for name, seconds in (expected | {"phone/browser.webm": 3.3, "phone/video.mp4": 4.1}).items():
        path = shared / "samples" / name
        lengths = [len(heard(path)) / RATE, measure(str(path)).seconds]
        assert lengths == pytest.approx([seconds] * 2, abs=0.02)


def test_what_is_no_audio_is_named(tmp_path):
    with av.open(str(tmp_path / "film"), "w", "mp4") as file:
        picture = file.add_stream("mpeg4", rate=1, width=16, height=16)
        file.mux([*picture.encode(av.VideoFrame(16, 16)), *picture.encode()])
    with pytest.raises(UserError, match="film: has no audio track"):
        heard(tmp_path / "film")
    for content in (b"words", b"\xff" * 5000, b"RIFF\0\0\0\0WAVE", b"fLaC", b"OggS", b"ID3"):
        (tmp_path / "a.wav").write_bytes(content)
        with pytest.raises(UserError, match=r"a\.wav: "):
            heard(tmp_path / "a.wav")


def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.wav").write_bytes(as_bytes(speech(1), "WAV"))
    (tmp_path / "a.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(UserError, match="not whole audio"):
        heard(tmp_path / "a.wav")


def test_a_pipe_is_read_like_a_file(tmp_path):
    path = encode(tmp_path / "a.m4a", speech(1), "ipod", "aac")  # whose index is at its end
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[path.read_bytes()], daemon=True).start()
    np.testing.assert_array_equal(heard(pipe), heard(path))


def test_a_stream_holds_little_of_a_long_compressed_file(tmp_path):
    path = encode(tmp_path / "a", np.zeros((RATE * 200, 2), np.float32), "ipod", "alac")
    tracemalloc.start()
    samples = sum(map(len, stream_audio(path, RATE)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert samples == RATE * 200 and peak < samples * 4 / 8


def test_a_long_recording_that_cannot_seek_is_decoded_once_for_training(tmp_path, tones):
    (path := tmp_path / "long.wav").write_bytes(2 * as_bytes(speech(20), "WAV"))
    write_table(tmp_path / "wav.scp", {"r": path})
    write_table(tmp_path / "segments", {"a": "r 1 2", "b": "r 21 22"})
    run("data2json", "--sound", tmp_path, tones / "dict.txt", tmp_path / "data.json")
    for each in read_data_json(tmp_path / "data.json"):
        assert each.features == str(tmp_path / "audio" / "r.flac")
        found = read_excerpt(tmp_path / "audio" / "r.flac", each.excerpt, RATE)
        np.testing.assert_array_equal(found, heard(path)[RATE : 2 * RATE])


@pytest.mark.parametrize(
    ("value", "message"),
    [(1e30, "a sample of 1e+30"), (-1e9, "a sample of 1e+09"), (np.nan, "not numbers")],
)
def test_an_absurd_sample_is_named_before_any_statistics(tmp_path, tones, capsys, value, message):
    samples = speech(1).copy()
    samples[100] = value
    soundfile.write(path := tmp_path / "spike.wav", samples, RATE, "FLOAT")
    write_table(tmp_path / "wav.scp", {"a": path})
    for command in (
        ["data", "import", tmp_path, tmp_path / "out"],
        ["fbank", tmp_path, tmp_path / "out"],
        ["data2json", "--sound", tmp_path, tones / "dict.txt", tmp_path / "data.json"],
    ):
        assert main([*map(str, command)]) == 1
        assert "spike.wav: holds " in (said := capsys.readouterr().err) and message in said
    with pytest.raises(UserError, match=r"spike\.wav: holds"):
        read_excerpt(path, Excerpt(0, 0.5), RATE)


def test_features_that_are_not_numbers_are_named_by_cmvn(tmp_path, capsys):
    matrices = {"good": np.ones((3, 2), np.float32), "bad": np.full((3, 2), np.nan, np.float32)}
    write_table(tmp_path / "scp", write_ark(tmp_path / "ark", matrices.items(), False)[0])
    assert main(["cmvn", str(tmp_path / "scp"), str(tmp_path / "cmvn.ark")]) == 1
    assert "the features of bad are not all finite" in capsys.readouterr().err


def test_audio_past_the_limits_is_refused_in_little_time_and_memory(tmp_path, cold_start):
    silence = np.zeros(10**6, np.int16)
    forms = {
        "slow": (silence, 1),
        "fast": (silence, 10**9),
        "wide": (silence.reshape(-1, 1000), RATE),
    }
    for name, (samples, rate) in forms.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, rate)
    encode(tmp_path / "ffmpeg.wav", np.zeros(10**5, np.float32), "matroska", "pcm_s16le", rate=2)
    soundfile.write(tmp_path / "plain.wav", silence, RATE)
    entries = {name: tmp_path / f"{name}.wav" for name in [*forms, "ffmpeg"]}
    entries["sped"] = f"sox '{tmp_path}/plain.wav' -t wav - speed 1000000 |"
    write_table(tmp_path / "wav.scp", entries)

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    command = [sys.executable, "-m", "asrkit", "fbank", tmp_path, tmp_path / "out"]
    said = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True).stderr
    for cause in ("is 1 Hz", "is 1e+09 Hz", "has 1000 channels", "is 2 Hz", "is 1.6e+10 Hz"):
        assert f"{cause}, and the limit" in said
    with pytest.raises(UserError, match="is 1 Hz"):
        resample(silence.astype(np.float32), 1, RATE)
