"""WAV or bare samples from a pipe, in blocks as they arrive."""

import io
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import soundfile

from asrkit.audio.waveforms import require_sane, require_usable
from asrkit.errors import UserError

_READ_BYTES, _FORMAT_BYTES = 2**14, 40
_BYTE_ORDERS = {b"RIFF": "<", b"RF64": "<", b"BW64": "<", b"RIFX": ">"}
_EXTENSIBLE = 0xFFFE
# libsndfile's name for each pair of a WAV format tag and the bytes of a sample
_SUBTYPES = {
    (1, 1): "PCM_U8",
    (1, 2): "PCM_16",
    (1, 3): "PCM_24",
    (1, 4): "PCM_32",
    (3, 4): "FLOAT",
    (3, 8): "DOUBLE",
    (6, 1): "ALAW",
    (7, 1): "ULAW",
}
# What editors and recorders write after the samples
_TRAILERS = {b"LIST", b"id3 ", b"ID3 ", b"cue ", b"smpl", b"bext", b"iXML", b"_PMX", b"JUNK"}
_CURE = "Convert it, as with `ffmpeg -i IN -ac 1 -f s16le -`, and give --raw-rate."


@dataclass(frozen=True)
class PcmStream:
    """Samples that follow on `source`. By default they are 16-bit mono."""

    source: io.BufferedIOBase
    rate: int
    channels: int = 1
    sample_bytes: int = 2
    subtype: str = "PCM_16"
    byte_order: str = "<"
    stated_bytes: int | None = None

    @classmethod
    def of_wav(cls, source: io.BufferedIOBase) -> "PcmStream":
        """Read a WAV header, and no further."""
        start, stream = source.read(12), None
        if start[8:] != b"WAVE" or not (order := _BYTE_ORDERS.get(start[:4])):
            raise UserError("is not WAV", cure=_CURE)
        while len(header := source.read(8)) == 8:
            name, length = struct.unpack(f"{order}4sI", header)
            if name == b"data" and stream:
                return replace(stream, stated_bytes=length)
            content = source.read(min(length, _FORMAT_BYTES)) if name == b"fmt " else b""
            _skip(source, length + length % 2 - len(content))
            if len(content) >= 16:
                stream = cls._of_format(source, content, order)
        raise UserError("ends within its WAV header", cure=_CURE)

    @classmethod
    def _of_format(cls, source: io.BufferedIOBase, content: bytes, order: str) -> "PcmStream":
        tag, channels, rate, _, _, bits = struct.unpack_from(f"{order}HHIIHH", content)
        if tag == _EXTENSIBLE and len(content) >= 28:  # its subformat starts with the real tag
            (tag,) = struct.unpack_from(f"{order}I", content, 24)
        require_usable(rate, channels)
        if not (subtype := _SUBTYPES.get((tag, width := -(-bits // 8)))):
            raise UserError(f"is compressed WAV (format {tag}, {bits} bits)", cure=_CURE)
        return cls(source, rate, channels, width, subtype, order)

    def blocks(self) -> Iterator[np.ndarray]:
        """Yield float32 blocks of (frames, channels)."""
        frame_bytes, left = self.channels * self.sample_bytes, b""
        for data in self._sample_bytes():
            if whole := len(left := left + data) // frame_bytes * frame_bytes:
                yield self._decoded(left[:whole])
                left = left[whole:]

    def _sample_bytes(self) -> Iterator[bytes]:
        """Yield the samples' bytes. The stated length is believed only if a chunk follows it."""
        if self.stated_bytes is not None:
            yield from _arriving(self.source, self.stated_bytes)
            following = self.source.read((padding := self.stated_bytes % 2) + 4)
            if following[padding:] in _TRAILERS or following[:4] in _TRAILERS or not following[1:]:
                _skip(self.source)
                return
            yield following
        yield from _arriving(self.source)

    def _decoded(self, data: bytes) -> np.ndarray:
        block: np.ndarray = soundfile.read(
            io.BytesIO(data),
            dtype="float32",
            always_2d=True,
            format="RAW",
            samplerate=self.rate,
            channels=self.channels,
            subtype=self.subtype,
            endian="BIG" if self.byte_order == ">" else "LITTLE",
        )[0]
        require_sane(block)
        return block


def _arriving(source: io.BufferedIOBase, count: float = math.inf) -> Iterator[bytes]:
    """Yield up to `count` bytes, without waiting for more than have come."""
    while count and (data := source.read1(int(min(count, _READ_BYTES)))):
        count -= len(data)
        yield data


def _skip(source: io.BufferedIOBase, count: float = math.inf) -> None:
    for _ in _arriving(source, count):
        pass
