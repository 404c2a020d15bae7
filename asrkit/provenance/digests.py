"""Digests of content, which do not change when a directory is moved or copied.

A digest has parts, with "/" between. A part is empty if its files are not there to be read, and an
empty part differs from nothing: features and corpora get deleted, and that makes nothing stale.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from asrkit.config import sources
from asrkit.errors import UserError
from asrkit.files import digest_of

T = TypeVar("T")
MOST_SAMPLED = 2000  # recordings or matrices of a set, from all through it
_MATRIX_BYTES, _AUDIO_BYTES, _BLOCK_BYTES = 256, 4096, 2**22
_FEAT = re.compile(rb'"feat": ?("(?:[^"\\]+|\\.)*")')
_OFFSET = re.compile(rb":(\d+)$")


def differ(digest: str, other: str) -> bool:
    parts = zip(digest.split("/"), other.split("/"), strict=False)
    return any(part and counterpart and part != counterpart for part, counterpart in parts)


def of_config(path: Path) -> str:
    """Of the settings, without their order, comments and layout."""
    try:
        given = sorted((item.name, item.words) for item in sources.from_file(path))
    except UserError:  # it is nested
        return digest_of(path)
    return hashlib.sha256(json.dumps(given).encode()).hexdigest()


def of_scp(path: Path) -> str:
    """Of the table without the directory that its files share, and of what it points to."""
    content = path.read_bytes()
    locations = [_location_in(line) for line in _sample_of(content.splitlines())]
    absolute = [os.path.dirname(place) for place in locations if os.path.isabs(place)]
    table = content.replace(os.path.commonpath(absolute), b"") if absolute else content
    return f"{hashlib.sha256(table).hexdigest()}/{_of_contents(locations)}"


def of_recording(entry: str) -> str:
    """Of what an entry of wav.scp points to, or of the entry itself if that is a command."""
    contents = "" if entry.endswith("|") else _of_contents([os.fsencode(entry)])
    return contents or hashlib.sha256(os.fsencode(entry)).hexdigest()


def of_data_json(path: Path) -> str:
    """Of the file without the places of its inputs, and of those inputs."""
    digest, quoted = hashlib.sha256(), []
    with ThreadPoolExecutor(1) as hasher:  # one block is hashed while the next is searched
        hashed = hasher.submit(digest.update, b"")
        for block in blocks_of(path):
            pieces = _FEAT.split(block)
            quoted += pieces[1::2]
            hashed.result()
            hashed = hasher.submit(digest.update, b"".join(pieces[::2]))
    try:
        locations = [os.fsencode(json.loads(place)) for place in _sample_of(quoted)]
    except ValueError:  # whoever reads the file will say what is wrong with it
        return f"{digest.hexdigest()}/"
    return f"{digest.hexdigest()}/{_of_contents(locations)}"


def first_archive(path: Path) -> Path | None:
    """Where the first features of a feats.scp or a data.json are."""
    with suppress(OSError, ValueError), path.open("rb") as file:
        start = file.read(2**16)
        feat = _FEAT.search(start)
        location = os.fsencode(json.loads(feat[1])) if feat else _location_in(start.split(b"\n")[0])
        if offset := _OFFSET.search(location):
            return Path(os.fsdecode(location[: offset.start()]))
    return None


def blocks_of(path: Path) -> Iterator[bytes]:
    """Blocks of whole lines."""
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield block + file.readline()


def _location_in(line: bytes) -> bytes:
    """Nothing for a command, which is not run to find out what it gives."""
    location = b"".join(line.split(maxsplit=1)[1:]).strip()
    return b"" if location.endswith(b"|") else location


def _sample_of(items: Sequence[T]) -> list[T]:
    size = min(len(items), MOST_SAMPLED)
    return [items[len(items) * place // size] for place in range(size)]


def _of_contents(locations: Sequence[bytes]) -> str:
    """Of the start of each matrix, or of each recording's size and middle."""
    digests, places = [b""] * len(locations), []
    for index, location in enumerate(locations):
        if offset := _OFFSET.search(location):
            places.append((location[: offset.start()], index, int(offset[1])))
        elif location:
            places.append((location, index, -1))
    for name, group in groupby(sorted(places), key=lambda place: place[0]):
        if not (os.path.isfile(name) and os.access(name, os.R_OK)):
            return ""
        with open(name, "rb", buffering=0) as file:
            size = os.fstat(descriptor := file.fileno()).st_size
            for _, index, start in group:
                digests[index] = (
                    os.pread(descriptor, _MATRIX_BYTES, min(start, size))
                    if start >= 0
                    else b"%d " % size + os.pread(descriptor, _AUDIO_BYTES, size // 2)
                )
    return hashlib.sha256(b"".join(digests)).hexdigest()
