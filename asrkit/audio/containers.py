"""Checks for audio files that are cut short, joined end to end, or left with a wrong header.

libsndfile or FFmpeg says which container a file is in. Both take its header at its word: they read
a file that is cut short without complaint, and stop early in one that holds more than it states.
"""

import io
import re
import struct
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, BinaryIO, NamedTuple

from asrkit.audio.flac import last_sample_count
from asrkit.errors import UserError

_STREAMED_LENGTH = 0x7FFF0000  # writers to a pipe put this much or more in a 32-bit length
_MAX_PADDING = 4096  # bytes after the samples that may be neither a chunk nor more samples
_MAX_OGG_PAGE_BYTES = 65_307
_FIRST_OGG_PAGE = b"OggS\0\x02" + bytes(8)  # of a stream
_SCAN_BYTES = 2**20
_MAX_MISSING = 0.25  # seconds: a buffer that a recorder counted and never wrote
_ONE_TRACK = re.compile(rb"RIFF....WAVE|RF64|riff|fLaC|ID3|\xff|NIST_1A|FORM|caff|\.snd", re.DOTALL)
_TAGS = (b"ID3", b"id3", b"TAG", b"APETAGEX", b"LIST")


class _Extent(NamedTuple):
    """How many bytes a stream takes, and how its header must be corrected."""

    size: int
    patch: tuple[int, bytes] = (0, b"")  # an offset, and the bytes that belong there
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
        """Return the next offset of these bytes, or else the size."""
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


def streams_in(file: BinaryIO, container: str) -> list[BinaryIO | Part]:
    """Return the file itself if its header is right, and else a corrected `Part` for each stream.

    `container` is libsndfile's or FFmpeg's name for it. Compressed audio that is cut short is
    refused. The file is left at its position, from which a decoder may be reading.
    """
    position, size = file.tell(), file.seek(0, io.SEEK_END)
    try:
        # libsndfile stands at the first sample, so an ordinary WAV file needs no parsing.
        file.seek(max(position - 8, 0))
        if container == "wav" and _is_data_header(file.read(8), size - position):
            return [file]
        find_extent = _EXTENTS.get(container)
        return [*_split(file, size, find_extent)] if find_extent else [file]
    finally:
        file.seek(position)


def _is_data_header(header: bytes, length: int) -> bool:
    return header[:4] == b"data" and int.from_bytes(header[4:], "little") == length


def _split(
    file: BinaryIO, size: int, find_extent: Callable[[Part], _Extent]
) -> Iterator[BinaryIO | Part]:
    start = 0
    while start < size:
        extent = find_extent(rest := Part(file, start, _Extent(size - start)))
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


def name_if_cut_short(file: BinaryIO) -> None:
    """Give the cause for an MP4 or Ogg file that no library opens, since its end is missing."""
    file.seek(0)
    if (header := file.read(8)).startswith(b"OggS") or header[4:] == b"ftyp":
        streams_in(file, "ogg" if header.startswith(b"OggS") else "mov")


def require_nearly_whole(seconds: float, stated: float) -> None:
    """Refuse audio that lacks much of its stated length. Many published files lack a little."""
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
    """Measure WAV, AIFF or CAF: chunks with a name and a length, of which one holds the samples."""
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
    """Measure a file whose header has its whole size, unless it was written to a pipe."""
    field = part.at(offset, 8).ljust(8, b"\0")
    size = struct.unpack_from(layout, field)[0] + uncounted
    is_streamed = size >= 2 ** (8 * struct.calcsize(layout) - 2)
    return _Extent(part.size if is_streamed else max(size, part.size), samples_at=samples_at)


def _au(part: Part) -> _Extent:
    header = part.at(0, 12).ljust(12, b"\0")
    magic, offset, length = struct.unpack(">4sII" if header[:1] == b"." else "<4sII", header)
    if length >= _STREAMED_LENGTH:
        return _Extent(part.size)
    if (end := offset + length) >= part.size or (end and part.at(end, 4) == magic):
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
    """Measure one link of an Ogg chain, which starts with the first pages of all its streams."""
    position = 0
    while part.at(position, len(_FIRST_OGG_PAGE)) == _FIRST_OGG_PAGE:
        position += _ogg_page_size(part.at(position, 282))
    end = part.find(_FIRST_OGG_PAGE, position)
    tail = part.at(start := max(end - 2 * _MAX_OGG_PAGE_BYTES, 0), end - start)
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < _ogg_page_size(page):
        raise UserError("is cut short: its last Ogg page is not whole")
    return _Extent(end)


def _ogg_page_size(page: bytes) -> int:
    segments = sum(page[26:27])
    return 27 + segments + sum(page[27 : 27 + segments])


def _mp3(part: Part) -> _Extent:
    """Measure an MP3 by its Xing header. Joined ones are split, since each has its own delay."""
    first_frame, length = _xing_header(part, 0)
    for end in (first_frame + length, length):  # writers count the tag in front, or do not
        end += 128 * (part.at(end, 3) == b"TAG")
        if length and _xing_header(part, end)[1]:
            return _Extent(end)
    return _Extent(max(int(0.99 * length), part.size))


def _xing_header(part: Part, start: int) -> tuple[int, int]:
    """Return the first frame's offset, and the length in bytes that it states, or 0."""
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
    """Measure Matroska's header and segment. A browser's recording gives the segment no size."""
    position = 0
    for _ in ("header", "segment"):
        field = part.at(position + 4, 8)
        width = 9 - sum(field[:1]).bit_length()
        size = int.from_bytes(field[:width], "big") % 2 ** (7 * width)
        position += 4 + width + (0 if size == 2 ** (7 * width) - 1 else size)
    if position > part.size:
        return _Extent(position)
    return _Extent(part.find(part.at(0, 8), position))


_wav = partial(_chunked, layout="<4sI", samples_name=b"data", first=12, alignment=2)
_EXTENTS: dict[str, Callable[[Part], _Extent]] = {
    "aiff": partial(_chunked, layout=">4sI", samples_name=b"SSND", first=12, alignment=2),
    "au": _au,
    "avi": partial(_sized, offset=4, layout="<I", uncounted=8),
    "caf": partial(_chunked, layout=">4sQ", samples_name=b"data", first=8, alignment=1),
    "flac": _flac,
    "matroska": _matroska,
    "mov": _mp4,
    "mp3": _mp3,
    "nist": _sphere,
    "nistsphere": _sphere,
    "ogg": _ogg,
    "rf64": partial(_sized, offset=20, layout="<Q", uncounted=8, samples_at=0),
    "w64": partial(_sized, offset=16, layout="<Q", uncounted=0, samples_at=0),
    "wav": _wav,
    "wavex": _wav,
}
