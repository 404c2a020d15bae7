"""What audio files promise about their length. libsndfile reads a cut file without a word."""

import io
import re
import struct
from typing import Any, BinaryIO

from asrkit.errors import UserError

_STREAMED_LENGTH = 0x7FFF0000  # writers to a pipe put this much or more in the WAV header
_LONGEST_OGG_PAGE = 65_307


def checked(file: BinaryIO, where: object) -> Any:
    """Refuse a file that is empty or cut short, and return it ready for libsndfile."""
    size = file.seek(0, io.SEEK_END)
    if not size:
        raise UserError("is empty", where=where)
    start = _read_at(file, 0, 1024)
    source: Any = file
    promised = 0
    if start.startswith(b"RIFF") and (chunk := _wav_data_chunk(file, size)):
        offset, length = chunk
        if 0 < length < _STREAMED_LENGTH:
            promised = offset + length
        elif length < size - offset:  # libsndfile would take a length of 0 at its word
            source = _Patched(file, offset - 4, struct.pack("<I", min(size - offset, 2**32 - 1)))
    elif start.startswith(b"NIST_1A"):
        promised = _sphere_size(start)
    elif start.startswith(b"OggS") and not _ends_with_a_whole_page(file, size):
        raise UserError("is cut short: its last Ogg page is not whole", where=where)
    elif start.startswith((b"ID3", b"\xff")):
        promised = _mp3_size(file, start)
    if size < promised:
        raise UserError(f"is cut short: {size} of {promised} bytes", where=where)
    file.seek(0)
    return source


def _read_at(file: BinaryIO, offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count)


def _wav_data_chunk(file: BinaryIO, size: int) -> tuple[int, int] | None:
    """Where the samples start, and how many bytes the header gives them."""
    position = 12
    while position + 8 <= size:
        name, length = struct.unpack("<4sI", _read_at(file, position, 8))
        if name == b"data":
            return position + 8, length
        position += 8 + length + length % 2
    return None


def _sphere_size(header: bytes) -> int:
    if b"embedded" in header:  # compressed, which libsndfile refuses by itself
        return 0
    size = 1
    for field in (b"sample_count", b"sample_n_bytes", b"channel_count"):
        found = re.search(field + rb" -i (\d+)", header)
        size *= int(found[1]) if found else 0
    return 1024 + size


def _ends_with_a_whole_page(file: BinaryIO, size: int) -> bool:
    tail = _read_at(file, max(size - 2 * _LONGEST_OGG_PAGE, 0), 2 * _LONGEST_OGG_PAGE)
    page = tail[tail.rfind(b"OggS\0") :]
    return len(page) >= 27 and len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]])


def _mp3_size(file: BinaryIO, start: bytes) -> int:
    """By the Xing header in the first frame. Without one, an MP3 file has no stated length."""
    first_frame = 0
    if start.startswith(b"ID3"):
        first_frame = 10 + sum(byte << 7 * n for n, byte in enumerate(reversed(start[6:10])))
    xing = re.search(
        rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})",
        _read_at(file, first_frame, 64),
        re.DOTALL,
    )
    return int(0.99 * int.from_bytes(xing[1], "big")) if xing else 0  # writers count tags or not


class _Patched:
    """A file that reads as if a few of its bytes were others."""

    def __init__(self, file: BinaryIO, offset: int, patch: bytes) -> None:
        self._file, self._offset, self._patch = file, offset, patch
        self.seek, self.tell = file.seek, file.tell

    def read(self, count: int) -> bytes:
        start = self._file.tell()
        content = bytearray(self._file.read(count))
        for index, byte in enumerate(self._patch, self._offset - start):
            if 0 <= index < len(content):
                content[index] = byte
        return bytes(content)
