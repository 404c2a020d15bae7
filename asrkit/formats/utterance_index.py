"""A large data.json as its table of utterances, kept beside it so that it is parsed only once.

The file holds the table's packed records, then a line of JSON, then its columns as .npy, and last
the offset of that line in 8 bytes. It is a cache: one that does not fit is made again.
"""

import json
import logging
import marshal
import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from asrkit.files import atomic_write
from asrkit.formats.utterances import UtteranceTable

logger = logging.getLogger(__name__)
_VERSION = 3
_OFFSET_BYTES = 8


def indexed(source: Path, parse: Callable[[BinaryIO | None], UtteranceTable]) -> UtteranceTable:
    """Open a data.json through its index. `parse` reads it, and packs its records into a file."""
    status, path = source.stat(), source.with_name(f".{source.name}.index")
    stamp = {"version": _VERSION, "marshal": marshal.version}
    stamp |= {"bytes": status.st_size, "changed": status.st_ctime_ns}
    with suppress(OSError, ValueError, KeyError, EOFError, OverflowError):
        return _read(path, stamp)
    if not os.access(source.parent, os.W_OK):
        logger.info("%s is held in memory, since no index can be written beside it", source)
        return parse(None)
    logger.info("indexing %s, which is done once", source)
    with atomic_write(path) as file:
        table = parse(file)
        offset = file.tell()
        file.write(json.dumps({"stamp": stamp, "categories": table.categories}).encode() + b"\n")
        np.save(file, table.columns)
        file.write(offset.to_bytes(_OFFSET_BYTES, "little"))
    return _read(path, stamp)


def _read(path: Path, stamp: dict[str, int]) -> UtteranceTable:
    with path.open("rb") as file:
        file.seek(-_OFFSET_BYTES, os.SEEK_END)
        file.seek(int.from_bytes(file.read(), "little"))
        description = json.loads(file.readline())
        if description["stamp"] != stamp:
            raise ValueError("it is of another file")
        return UtteranceTable(np.load(file), description["categories"], _Records(path))


class _Records:
    """Stays open, so that a run goes on whole when the index is replaced under it."""

    def __init__(self, path: Path) -> None:
        self._path, self._descriptor = path, os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    def __getitem__(self, part: slice) -> bytes:
        return os.pread(self._descriptor, part.stop - part.start, part.start)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Records, (self._path,)
