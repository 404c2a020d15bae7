"""Audio in the formats of phones, browsers and cameras, and in compressed SPHERE."""

from fractions import Fraction
from functools import cache
from typing import NamedTuple

import av
import numpy as np
import soundfile
import soxr

from asrkit.audio.reading import open_entry
from asrkit.audio.waveforms import join, resample
from asrkit.formats.wav_entries import without_speed
from tests.helpers import ROOT

RATE = 16000


@cache
def speech(seconds=6, speaker="adam"):
    path = ROOT / f"egs/demo/asr1/corpus/audio/{speaker}.ogg"
    return soundfile.read(path, frames=int(seconds * RATE), dtype="float32")[0]


def encode(path, samples, container, codec, rate=RATE, pause=(0, 0), video=False, **options):
    """`pause` is when the recorder stopped and for how long, in seconds."""
    rows = np.atleast_2d(samples.T)
    layout = {1: "mono", 2: "stereo", 8: "7.1"}[len(rows)]
    with av.open(str(path), "w", container, options=options) as file:
        if video:
            picture = file.add_stream("mpeg4", rate=1, width=16, height=16)
        stream = file.add_stream(codec, rate=rate, layout=layout, bit_rate=48_000 * len(rows))
        if video:
            file.mux([*picture.encode(av.VideoFrame(16, 16)), *picture.encode()])
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(rows), "fltp", layout)
        frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
        for packet in [*stream.encode(frame), *stream.encode()]:
            if pause[1] and packet.pts * packet.time_base >= pause[0]:
                packet.pts = packet.dts = packet.pts + round(pause[1] / packet.time_base)
            file.mux(packet)
    return path


class Sound(NamedTuple):
    """A track of a film. It begins `start` seconds after the picture."""

    samples: np.ndarray
    language: str | None = None
    start: float = 0
    pause: tuple[float, float] = (0, 0)
    disposition: int = 0


def film(
    path, sounds, container="matroska", codec="aac", picture="mpeg4", seconds=1, clock=0, side=16
):
    """Some `seconds` of picture, whose first timestamp is `clock`, with these tracks."""
    rate, packets = 48000, []
    with av.open(str(path), "w", container) as file:
        video = picture and file.add_stream(picture, 25, width=side, height=side, bit_rate=10**8)
        tracks = [file.add_stream(codec, rate, layout="mono", bit_rate=64_000) for _ in sounds]
        for track, sound in zip(tracks, sounds, strict=True):
            track.metadata.update({"language": sound.language} if sound.language else {})
            track.disposition = sound.disposition
        for number in range(25 * clock, 25 * (clock + seconds)) if video else ():
            snow = np.random.default_rng(number).integers(256, size=(side * 3 // 2, side))
            frame = av.VideoFrame.from_ndarray(snow.astype(np.uint8), "yuv420p")
            frame.pts = number
            packets += video.encode(frame)
        packets += video.encode() if video else []
        for track, sound in zip(tracks, sounds, strict=True):
            rows = soxr.resample(sound.samples, RATE, rate)[None]
            frame = av.AudioFrame.from_ndarray(rows, "fltp", "mono")
            frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
            for packet in [*track.encode(frame), *track.encode()]:
                paused = sound.pause[1] * (packet.pts * packet.time_base >= sound.pause[0])
                delay = round((clock + sound.start + paused) / packet.time_base)
                packet.pts = packet.dts = packet.pts + delay
                packets.append(packet)
        file.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def place_of(part, samples):
    """The second at which `part` lies in `samples`."""
    size = 2 ** (len(samples) + len(part)).bit_length()
    spectrum = np.fft.rfft(samples, size) * np.fft.rfft(part, size).conj()
    return np.fft.irfft(spectrum, size).argmax() / RATE


def shorten_sphere(samples, coding="pcm,embedded-shorten-v2.00"):
    """16-bit mono samples as version 2 of Shorten, each predicted by the one before."""
    bits = []

    def rice(value, width):
        bits.append("0" * (value >> width) + "1" + f"{value % 2**width + 2**width:b}"[1:])

    def whole(value):
        rice(value.bit_length(), 2)
        rice(value, value.bit_length())

    for value in (5, 1, 256, 0, 0, 0):  # little-endian, channels, block, LPC order, means, skip
        whole(value)
    differences = np.diff(samples.astype(int), prepend=0)
    for block in differences.reshape(-1, 256):
        rice(1, 2)  # first differences
        rice(8, 3)
        for value in block.tolist():
            rice(2 * value if value >= 0 else -2 * value - 1, 9)
    rice(4, 2)  # the end
    stream = "".join(bits)
    stream += "0" * (-len(stream) % 32)
    header = (
        f"NIST_1A\n   1024\nchannel_count -i 1\nsample_count -i {len(samples)}\n"
        f"sample_rate -i {RATE}\nsample_n_bytes -i 2\nsample_byte_format -s2 01\n"
        f"sample_coding -s{len(coding)} {coding}\nend_head\n"
    )
    return (
        header.encode().ljust(1024) + b"ajkg\2" + int(stream, 2).to_bytes(len(stream) // 8, "big")
    )


def error_of(found, expected):
    """Relative to what was expected, over the length that both have."""
    length = min(len(found), len(expected))
    return np.std(found[:length] - expected[:length]) / np.std(expected[:length])


def read_entry(entry):
    """Decode all of an entry of wav.scp at once, as the mean of its channels, with its rate."""
    entry, speed = without_speed(entry)
    with open_entry(entry) as decoder:
        samples = join(block.mean(axis=1) for block in decoder.blocks())
    return resample(samples, decoder.rate * speed, decoder.rate), decoder.rate
