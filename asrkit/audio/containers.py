"""Where the audio in a file really ends, whatever its header says.

Decoders take a header at its word. They read a file that is cut short without complaint, and stop
early in one whose recorder never finished its header, or which is several files end to end.
"""

import io
import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

from asrkit.audio.flac import last_sample_count
from asrkit.errors import UserError

_STREAMED_LENGTH = 0x7FFF0000  # writers to a pipe put this much or more in a 32-bit length
_MAX_PADDING = 4096  # bytes after the samples that may be neither a chunk nor more samples
_LONGEST_OGG_PAGE = 65_307
_FIRST_OGG_PAGE = b"OggS\0\x02" + bytes(8)  # of a stream
_SCAN_BYTES = 2**20
_MAX_MISSING = 0.25  # seconds: a buffer that a recorder counted and never wrote
_ONE_TRACK = re.compile(rb"RIFF....WAVE|RF64|riff|fLaC|ID3|\xff|NIST_1A|FORM|caff|\.snd", re.DOTALL)
_TAGS = (b"ID3", b"id3", b"TAG", b"APETAGEX", b"LIST")


@dataclass(frozen=True)
class _Extent:
    """How many bytes a stream takes, and at which offset its header needs which others."""

    size: int
    patch: tuple[int, bytes] = (0, b"")
    # Where its samples start, if they are of one size, so that the file may lack the last few
    samples_at: int | None = None


class Part(io.RawIOBase):
    """Some of a file's bytes as a file of their own, perhaps with a corrected header."""

    share_present = 1.0  # of the samples that its header states

    def __init__(self, file: BinaryIO, start: int, extent: _Extent) -> None:
        self._file, self._start, self._position = file, start, 0
        self.size, self._patch = extent.size, extent.patch

    def at(self, offset: int, count: int) -> bytes:
        self._file.seek(self._start + min(offset, self.size))
        return self._file.read(max(min(count, self.size - offset), 0))

    def find(self, pattern: bytes, start: int) -> int:
        """The next offset of these bytes, or else the end."""
        for offset in range(start, self.size, _SCAN_BYTES):
            if (found := self.at(offset, _SCAN_BYTES + len(pattern)).find(pattern)) >= 0:
                return offset + found
        return self.size

    def readinto(self, buffer: Any) -> int:
        content, (offset, patch) = bytearray(self.at(self._position, len(buffer))), self._patch
        for index, byte in enumerate(patch, offset - self._position):
            if 0 <= index < len(content):
                content[index] = byte
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max((0, self._position, self.size)[whence] + offset, 0)
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def streams_in(file: BinaryIO) -> Iterator[BinaryIO | Part]:
    """The file itself if its header is right. Compressed audio that is cut short is refused."""
    start, size = 0, file.seek(0, io.SEEK_END)
    if not size:
        raise UserError("is empty")
    while start < size:
        rest = Part(file, start, _Extent(size - start))
        header = rest.at(0, 16)
        find_extent = next((each for magic, each in _FORMATS if magic.match(header)), None)
        extent = find_extent(rest) if find_extent else _Extent(rest.size)
        if extent.size <= rest.size:
            is_right = extent.size == size and not extent.patch[1]
            yield file if is_right else Part(file, start, extent)
        elif (first := extent.samples_at) is not None and first < rest.size:
            short = Part(file, start, _Extent(rest.size, extent.patch))
            short.share_present = (rest.size - first) / (extent.size - first)
            yield short
        else:
            raise UserError(f"is cut short: {size} of {start + extent.size} bytes")
        start += extent.size


def require_nearly_whole(seconds: float, stated: float) -> None:
    """A file may be a little shorter than its header states, as many in published corpora are."""
    if not seconds or stated - seconds > min(_MAX_MISSING, seconds):
        cure = "Copy it again, or leave it out."
        raise UserError(f"is cut short: {seconds:.2f} of {stated:.2f} s", cure=cure)


def may_have_tracks(file: BinaryIO) -> bool:
    """Whether a file's first bytes leave open that it has several audio tracks."""
    file.seek(0)
    if not (header := file.read(282)).startswith(b"OggS"):
        return not _ONE_TRACK.match(header)
    file.seek(_ogg_page_size(header))
    return file.read(len(_FIRST_OGG_PAGE)) == _FIRST_OGG_PAGE


def _chunked(part: Part, layout: str, samples_name: bytes, first: int, alignment: int) -> _Extent:
    """WAV, AIFF and CAF are chunks, each with a name and a length. One holds the samples."""
    header, magic = struct.Struct(layout), part.at(0, 4)

    def chunks(position: int) -> Iterator[tuple[bytes, int, int]]:
        while position + header.size <= part.size:
            name, length = header.unpack(part.at(position, header.size))
            yield name, position + header.size, length
            position += header.size + length + -length % alignment

    found = next((chunk for chunk in chunks(first) if chunk[0] == samples_name), None)
    if found is None:
        return _Extent(part.size)
    (_, start, length), width = found, header.size - 4
    is_known = 0 < length < (_STREAMED_LENGTH if width == 4 else 2**63)
    if is_known or start + length <= part.size:
        end = start + length
        if end >= part.size:
            held = header.pack(samples_name, part.size - start) if end > part.size else b""
            return _Extent(end, (start - header.size, held), samples_at=start)
        for following in {end, end + -length % alignment}:  # not all writers align their chunks
            for name, content, size in chunks(following):
                if name == magic:
                    return _Extent(content - header.size)
                if not re.fullmatch(rb"[\w ]{4}", name) or content + size > part.size:
                    break
                is_known, end = True, part.size
        if is_known and (part.size - end < _MAX_PADDING or part.at(end, 8).startswith(_TAGS)):
            return _Extent(part.size)
    rest = min(part.size - start, 2 ** (8 * width) - 1)
    return _Extent(part.size, (start - header.size, header.pack(samples_name, rest)))


def _sized(
    part: Part, offset: int, layout: str, uncounted: int, samples_at: int | None = None
) -> _Extent:
    """The header has the size of the whole file, unless that was written to a pipe."""
    field = part.at(offset, 8).ljust(8, b"\0")
    size = struct.unpack_from(layout, field)[0] + uncounted
    is_streamed = size >= 2 ** (8 * struct.calcsize(layout) - 2)
    return _Extent(part.size if is_streamed else max(size, part.size), samples_at=samples_at)


def _au(part: Part) -> _Extent:
    offset, length = struct.unpack(">II", part.at(4, 8))
    if length >= _STREAMED_LENGTH:
        return _Extent(part.size)
    if (end := offset + length) >= part.size or (end and part.at(end, 4) == b".snd"):
        return _Extent(end, samples_at=offset)
    return _Extent(part.size, (8, b"\xff" * 4))


def _sphere(part: Part) -> _Extent:
    header, size = part.at(0, 1024), 1
    for field in (b"sample_count", b"sample_n_bytes", b"channel_count"):
        found = re.search(field + rb" -i (\d+)", header)
        size *= int(found[1]) if found and b"embedded" not in header else 0
    is_joined = part.at(1024 + size, 7) == b"NIST_1A"
    return _Extent(1024 + size if is_joined else max(1024 + size, part.size), samples_at=1024)


def _flac(part: Part) -> _Extent:
    end = part.find(b"fLaC", 4)
    while end < part.size and part.at(end + 5, 3) != b"\0\0\x22":  # STREAMINFO's length
        end = part.find(b"fLaC", end + 4)
    info = part.at(8, 18).ljust(18, b"\0")
    stated = int.from_bytes(info[13:], "big") % 2**36
    tail = min(2 * int.from_bytes(info[7:10], "big") or 2**17, end)  # two of its largest frames
    counted = last_sample_count(part.at(end - tail, tail), int.from_bytes(info[2:4], "big"))
    if 0 < stated < counted:
        return _Extent(end, (21, bytes([info[13] & 0xF0, 0, 0, 0, 0])))  # 0 stands for unknown
    return _Extent(end)


def _ogg(part: Part) -> _Extent:
    """A link of a chain starts with the first pages of all its streams."""
    position = 0
    while part.at(position, len(_FIRST_OGG_PAGE)) == _FIRST_OGG_PAGE:
        position += _ogg_page_size(part.at(position, 282))
    end = part.find(_FIRST_OGG_PAGE, position)
    tail = part.at(start := max(end - 2 * _LONGEST_OGG_PAGE, 0), end - start)
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < _ogg_page_size(page):
        raise UserError("is cut short: its last Ogg page is not whole")
    return _Extent(end)


def _ogg_page_size(page: bytes) -> int:
    segments = sum(page[26:27])
    return 27 + segments + sum(page[27 : 27 + segments])


def _mp3(part: Part) -> _Extent:
    """Each file of several has its own encoder delay, which only its own first frame tells."""
    first_frame, length = _xing_header(part, 0)
    for end in (first_frame + length, length):  # writers count the tag in front, or do not
        end += 128 * (part.at(end, 3) == b"TAG")
        if length and _xing_header(part, end)[1]:
            return _Extent(end)
    return _Extent(max(int(0.99 * length), part.size))


def _xing_header(part: Part, start: int) -> tuple[int, int]:
    """Where the first frame is, and how many bytes it says that there are, or 0."""
    if (tag := part.at(start, 10)).startswith(b"ID3"):
        start += 10 + sum(byte << 7 * n for n, byte in enumerate(reversed(tag[6:])))
    pattern = rb"\xff.{3,40}(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})"
    xing = re.match(pattern, part.at(start, 64), re.DOTALL)
    return start, int.from_bytes(xing[1], "big") if xing else 0


def _mp4(part: Part) -> _Extent:
    position = 0
    while len(box := part.at(position, 16)) >= 8:
        size, name = struct.unpack_from(">I4s", box)
        if size == 1:
            size = int.from_bytes(box[8:], "big")
        if position and name == b"ftyp":
            return _Extent(position)
        if size < 8 or (position + size > part.size and name not in (b"mdat", b"moov", b"moof")):
            break  # the box runs to the end, or this is what a phone has appended
        position += size
    return _Extent(max(position, part.size))


def _matroska(part: Part) -> _Extent:
    """A header and a segment. A browser, which writes as it records, gives the segment no size."""
    position = 0
    for _ in ("header", "segment"):
        field = part.at(position + 4, 8)
        width = 9 - sum(field[:1]).bit_length()
        size = int.from_bytes(field[:width], "big") % 2 ** (7 * width)
        position += 4 + width + (0 if size == 2 ** (7 * width) - 1 else size)
    if position > part.size:
        return _Extent(position)
    return _Extent(part.find(part.at(0, 8), position))


_EXTENTS: dict[bytes, Callable[[Part], _Extent]] = {
    rb"RIFF....WAVE": partial(_chunked, layout="<4sI", samples_name=b"data", first=12, alignment=2),
    rb"fLaC": _flac,
    rb"OggS": _ogg,
    rb"ID3|\xff": _mp3,
    rb"NIST_1A": _sphere,
    rb"....ftyp": _mp4,
    rb"\x1a\x45\xdf\xa3": _matroska,
    rb"FORM....AIF": partial(_chunked, layout=">4sI", samples_name=b"SSND", first=12, alignment=2),
    rb"caff": partial(_chunked, layout=">4sQ", samples_name=b"data", first=8, alignment=1),
    rb"\.snd.{8}": _au,
    rb"RIFF....AVI ": partial(_sized, offset=4, layout="<I", uncounted=8),
    rb"RF64": partial(_sized, offset=20, layout="<Q", uncounted=8, samples_at=0),
    rb"riff": partial(_sized, offset=16, layout="<Q", uncounted=0, samples_at=0),
}
_FORMATS = [(re.compile(magic, re.DOTALL), extent) for magic, extent in _EXTENTS.items()]
