"""The headers of FLAC's frames (RFC 9639, section 9.1), which say how far its samples go."""

import re

_SYNC = re.compile(rb"\xff[\xf8\xf9]")
_MAX_HEADER_BYTES = 16


def last_sample_count(tail: bytes, usual_block: int) -> int:
    """Count the samples up to the end of the last frame in these bytes, or return 0."""
    for sync in reversed([*_SYNC.finditer(tail)]):
        header = tail[sync.start() : sync.start() + _MAX_HEADER_BYTES]
        if len(header) > 5 and (count := _sample_count(header, usual_block)):
            return count
    return 0


def _sample_count(header: bytes, usual_block: int) -> int:
    block_code, rate_code = divmod(header[2], 16)
    # The frame's number is coded as a character is in UTF-8.
    ones = 8 - (header[4] ^ 0xFF).bit_length()
    number, position = header[4] & 0x7F >> ones, 4 + max(ones, 1)
    for byte in header[5:position]:
        number = number << 6 | byte & 0x3F
    if width := {6: 1, 7: 2}.get(block_code, 0):
        block = int.from_bytes(header[position : position + width], "big") + 1
    else:
        block = 192 if block_code == 1 else (144 if block_code < 6 else 1) << block_code
    position += width + {12: 1, 13: 2, 14: 2}.get(rate_code, 0)
    if _crc8(header[: position + 1]):
        return 0
    numbers_samples = header[1] & 1
    return number * (1 if numbers_samples else usual_block) + block


def _crc8(content: bytes) -> int:
    crc = 0
    for byte in content:
        crc ^= byte
        for _ in range(8):
            crc = crc << 1 ^ (0x107 if crc & 0x80 else 0)
    return crc
