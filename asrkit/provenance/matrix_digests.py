"""A digest of Kaldi matrices, which is the same however they are divided among archives."""

import hashlib
import struct
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from asrkit.provenance import file_digests

_HEADER_BYTES = 32
_BYTES_PER_VALUE = {b"FM": 4, b"DM": 8, b"FV": 4, b"DV": 8, b"CM": 1, b"CM2": 2, b"CM3": 1}


def of_matrices(locations: Sequence[str]) -> str:
    """Digest the whole matrix at each `file:offset`, or return "" if an archive is gone."""
    statuses = file_digests.statuses_of(location.rpartition(":")[0] for location in locations)
    if not (statuses and all(statuses.values())):
        return ""

    def read() -> str:
        if all(name.endswith(".tar") for name in statuses):
            return _of_members(locations, file_digests.of_files(statuses))
        file_digests.announce_reading([*statuses.values()])
        places, digests = defaultdict(list), dict[str, bytes]()
        for location in set(locations):
            archive, _, offset = location.rpartition(":")
            places[archive].append((int(offset), location))
        for archive, listed in places.items():
            offsets, names = zip(*sorted(listed), strict=True)
            digests.update(zip(names, _digests_in(Path(archive), offsets), strict=True))
        return hashlib.sha256(b"".join(map(digests.__getitem__, locations))).hexdigest()

    try:
        return file_digests.remembered(file_digests.of_words(locations), statuses, read)
    except OSError:  # whoever needs the features will say why they cannot be read
        return ""


def _of_members(locations: Sequence[str], shards: Mapping[str, str]) -> str:
    """A shard holds no matrices, so it counts whole and nothing is read at its offsets."""
    digest = hashlib.sha256()
    for location in locations:
        shard, _, offset = location.rpartition(":")
        digest.update(f"{shards.get(shard)}:{offset} ".encode())
    return digest.hexdigest()


def _digests_in(archive: Path, offsets: Sequence[int]) -> list[bytes]:
    """Digest each matrix. One that is not binary has no known end, so all its archive counts."""
    digests, whole = [], ""
    with archive.open("rb") as file:
        size = archive.stat().st_size
        for offset in offsets:
            file.seek(min(offset, size))
            header = file.read(_HEADER_BYTES)
            if 0 < (length := _length(header)) <= size - offset:
                content = header[:length] + file.read(max(length - len(header), 0))
            else:
                whole = whole or file_digests.of_file(archive)
                content = f"{whole}:{offset}".encode()
            digests.append(hashlib.sha256(content).digest())
    return digests


def _length(header: bytes) -> int:
    """Return the size in bytes of the binary matrix or vector that starts so, or 0."""
    kind, _, sizes = header.removeprefix(b"\0B").partition(b" ")
    if not header.startswith(b"\0B") or kind not in _BYTES_PER_VALUE:
        return 0
    layout = "<8xii" if kind.startswith(b"C") else "<xixi" if kind.endswith(b"M") else "<xi"
    if len(sizes) < struct.calcsize(layout):
        return 0
    rows, columns = (*struct.unpack_from(layout, sizes), 1)[:2]
    percentiles = 8 * columns if kind == b"CM" else 0
    values: int = rows * columns * _BYTES_PER_VALUE[kind]
    return len(header) - len(sizes) + struct.calcsize(layout) + percentiles + values
