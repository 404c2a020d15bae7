"""Digests of content, which do not change when a directory is moved or copied.

A digest has parts, with "/" between. A part is empty if its files are not there to be read, and an
empty part differs from nothing: features and corpora get deleted, and that makes nothing stale.
Likewise, a part that starts with a count of files differs only from one of as many files.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from asrkit.config import sources
from asrkit.errors import UserError
from asrkit.files import digest_of, stream_lines
from asrkit.provenance import file_digests
from asrkit.provenance.matrix_digests import of_matrices
from asrkit.provenance.wav_commands import files_named, member_in

T = TypeVar("T")
_MAX_SAMPLED = 2000  # recordings or matrices of a set, from all through it
_MATRIX_BYTES, _AUDIO_BYTES, _BLOCK_BYTES = 256, 4096, 2**22
_FEAT = re.compile(rb'"feat": ?("(?:[^"\\]+|\\.)*")')
_OFFSET = re.compile(rb":(\d+)$")


def differ(digest: str, other: str) -> bool:
    parts = zip(digest.split("/"), other.split("/"), strict=False)
    return any(
        part and counterpart and part != counterpart
        for part, counterpart in parts
        if part.rpartition(":")[0] == counterpart.rpartition(":")[0]
    )


def of_config(path: Path) -> str:
    """Digest a config's settings, without their order, comments and layout."""
    try:
        given = sorted((item.name, item.words) for item in sources.from_file(path))
    except UserError:  # it is nested
        return digest_of(path)
    return hashlib.sha256(json.dumps(given).encode()).hexdigest()


def of_scp(path: Path) -> str:
    """Digest a table, without the directory that its files share, and what it points to."""
    content = path.read_bytes()
    sample = [_location_in(line) for line in _sample_of(content.splitlines())]
    absolute = [os.path.dirname(place) for place in sample if os.path.isabs(place)]
    table = content.replace(os.path.commonpath(absolute), b"") if absolute else content
    try:
        rows = (line.split(maxsplit=1) for line in stream_lines(path))
        entries = [row[1].rstrip() for row in rows if len(row) == 2]
    except UserError:  # whoever reads the file will say what is wrong with it
        entries = []
    return f"{hashlib.sha256(table).hexdigest()}/{_of_sample(sample)}/{_of_entries(entries)}"


def of_recordings(entries: Iterable[str]) -> dict[str, str]:
    """Digest the audio of each entry of wav.scp. It is "" where no files decide that audio."""
    named = {entry: files_named(entry) for entry in entries}
    known = file_digests.of_files(name for names in named.values() for name in names)

    def digest(entry: str, names: list[str]) -> str:
        if (member := member_in(entry)) and member[0] in known:
            return file_digests.of_words([known[member[0]], str(member[1])])
        if not entry.endswith("|"):
            return known.get(entry, "")
        if not any(name in known for name in names[1:]):
            return ""
        return file_digests.of_words([entry, *(known.get(name, "") for name in names)])

    return {entry: digest(entry, names) for entry, names in named.items()}


def of_data_json(path: Path) -> str:
    """Digest a data.json, without the paths of its inputs, and those inputs."""
    digest, quoted = hashlib.sha256(), []
    with ThreadPoolExecutor(1) as hasher:  # one block is hashed while the next is searched
        hashed = hasher.submit(digest.update, b"")
        for block in blocks_of(path):
            parts = _FEAT.split(block)
            quoted += parts[1::2]
            hashed.result()
            hashed = hasher.submit(digest.update, b"".join(parts[::2]))
    try:
        entries = json.loads(b"[%b]" % b",".join(quoted))
        sample = [os.fsencode(entry) for entry in _sample_of(entries)]
    except ValueError:  # whoever reads the file will say what is wrong with it
        return f"{digest.hexdigest()}/"
    return f"{digest.hexdigest()}/{_of_sample(sample)}/{_of_entries(entries)}"


def first_archive(path: Path) -> Path | None:
    """Return the archive with the first features of a feats.scp or a data.json."""
    with suppress(OSError, ValueError), path.open("rb") as file:
        start = file.read(2**16)
        feat = _FEAT.search(start)
        location = os.fsencode(json.loads(feat[1])) if feat else _location_in(start.split(b"\n")[0])
        if offset := _OFFSET.search(location):
            return Path(os.fsdecode(location[: offset.start()]))
    return None


def blocks_of(path: Path) -> Iterator[bytes]:
    """Yield a file's bytes in blocks of whole lines."""
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield block + file.readline()


def _location_in(line: bytes) -> bytes:
    """Return what a line of a .scp points to, or nothing for a command, which is never run."""
    location = b"".join(line.split(maxsplit=1)[1:]).strip()
    return b"" if location.endswith(b"|") else location


def _of_entries(entries: Sequence[str]) -> str:
    """Digest the files that these entries name, and their matrices, as two parts."""
    names, matrices = [], []
    for entry in entries:
        if ":" in entry and entry.rpartition(":")[2].isdecimal():
            matrices.append(entry)
        else:
            names += files_named(entry)
    return f"{file_digests.of_group(names)}/{of_matrices(matrices)}"


def _sample_of(items: Sequence[T]) -> list[T]:
    size = min(len(items), _MAX_SAMPLED)
    return [items[len(items) * place // size] for place in range(size)]


def _of_sample(locations: Sequence[bytes]) -> str:
    """Digest the start of each matrix, or each recording's size and middle.

    It is all that a record of version 1 knows of them.
    """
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
            size = file.seek(0, os.SEEK_END)
            for _, index, start in group:
                file.seek(min(start, size) if start >= 0 else size // 2)
                digests[index] = (
                    file.read(_MATRIX_BYTES)
                    if start >= 0
                    else b"%d " % size + file.read(_AUDIO_BYTES)
                )
    return hashlib.sha256(b"".join(digests)).hexdigest()
