"""WAV from a pipe."""

import io
import struct

import numpy as np
import pytest
import soundfile

from asrkit.audio.pcm_stream import PcmStream
from asrkit.errors import UserError
from tests.media import RATE, speech

STEREO = np.column_stack([speech(0.1), speech(0.1)[::-1]])[:-1]


class Trickle(io.RawIOBase):
    """Gives a few bytes at a time, which split samples."""

    def __init__(self, content):
        self.content = io.BytesIO(content)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self.content.readinto(memoryview(buffer)[:1001])


def wav(samples=STEREO, subtype=None, form="WAV", endian=None):
    soundfile.write(file := io.BytesIO(), samples, RATE, subtype, endian, form)
    return file.getvalue()


def assert_streams_as(content, clean):
    stream = PcmStream.of_wav(io.BufferedReader(Trickle(content)))
    expected, rate = soundfile.read(io.BytesIO(clean), dtype="float32", always_2d=True)
    assert stream.rate == rate
    np.testing.assert_array_equal(np.concatenate([*stream.blocks()]), expected)


@pytest.mark.parametrize("form", [("WAV",), ("WAVEX",), ("RF64",), ("WAV", "BIG")])
@pytest.mark.parametrize(
    "subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"]
)
def test_a_stream_is_what_the_file_holds(form, subtype):
    assert_streams_as(content := wav(STEREO, subtype, *form), content)


@pytest.mark.parametrize("length", [0, 320, 0x7FFFF000, 0xFFFFFFFF])
def test_a_recorders_length_is_not_believed(length):
    content = bytearray(clean := wav())
    content[4:8] = content[40:44] = struct.pack("<I", length)
    assert_streams_as(content, clean)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16"])  # the first has a byte of padding
def test_other_chunks_are_not_sound(subtype):
    clean, tags = wav(STEREO[:, 0], subtype), b"LIST\5\0\0\0INFO!\0"
    assert_streams_as(clean, clean)
    assert_streams_as(clean[:12] + tags + clean[12:36] + tags + clean[36:] + tags, clean)


def test_a_block_comes_before_the_next_has_arrived():
    source = Trickle(wav())
    assert len(next(PcmStream.of_wav(io.BufferedReader(source)).blocks()))
    assert source.content.tell() < 2100


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is not WAV"),
        (wav(form="FLAC"), "is not WAV"),
        (wav()[:30], "ends within its WAV header"),
        (wav(subtype="IMA_ADPCM"), "is compressed WAV"),
        (wav()[:22] + bytes(2) + wav()[24:], "has 0 channels"),
    ],
    ids=range(5),
)
def test_what_cannot_be_streamed_is_named(content, cause):
    with pytest.raises(UserError, match=cause):
        PcmStream.of_wav(io.BufferedReader(Trickle(content)))
