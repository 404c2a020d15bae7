"""`.asrkit_written`: the files of a directory that commands wrote, and what they then held.

It has a line of JSON for the version, and then one for each write. A line is added just before its
file takes its place, so whenever a writer is killed, the file is as one of the lines says.
"""

import json
import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from asrkit.files import close_on_windows, open_locked, write_text
from asrkit.stored.versions import VERSION_KEY, require_readable

FORMAT_VERSION = 1
JOURNAL = ".asrkit_written"
_HEADER = json.dumps({VERSION_KEY: FORMAT_VERSION})


@dataclass(frozen=True)
class Entry:
    """One write of a file. Some also hold an `mtime_ns`, which proves nothing and is not read."""

    name: str
    command: str
    sha256: str
    size: int
    source: str = ""  # what a transcript is of, as a path from the directory

    def __str__(self) -> str:
        return json.dumps(
            {key: value for key, value in vars(self).items() if value or key == "size"}
        )


def read_journal(directory: Path) -> dict[str, list[Entry]]:
    """Return each file's entries by its name, oldest first."""
    try:
        return _parse((directory / JOURNAL).read_bytes(), directory)
    except OSError:
        return {}


@contextmanager
def adding(directory: Path, entry: Entry) -> Iterator[None]:
    """Add an entry, and keep others from tidying it away until its file is in place."""
    with open_locked(directory / JOURNAL, "a+b") as journal:
        start = "" if journal.seek(0, os.SEEK_END) else _HEADER
        journal.write(f"{start}\n{entry}".encode())  # so a line that was cut short spoils no other
        journal.flush()
        yield


def tidy_journal(directory: Path, written: Collection[str], recorded: Collection[str]) -> None:
    """Drop the entries of files that are gone, and the earlier ones of those just `written`.

    A journal is removed if all its files are among those that are `recorded` in another way.
    """
    with open_locked(directory / JOURNAL, "a+b") as journal:
        journal.seek(0)
        kept = [
            entry
            for name, entries in _parse(journal.read(), directory).items()
            if os.path.exists(directory / name)
            for entry in (entries[-1:] if name in written else entries)
        ]
        close_on_windows(journal)
        if all(entry.name in recorded for entry in kept):
            (directory / JOURNAL).unlink()
        else:
            write_text(directory / JOURNAL, "\n".join([_HEADER, *map(str, kept)]))


def _parse(content: bytes, directory: Path) -> dict[str, list[Entry]]:
    entries = defaultdict(list)
    for line in content.splitlines():
        with suppress(ValueError, TypeError):  # a damaged line only leaves its file unknown
            if VERSION_KEY in (fields := json.loads(line)):
                require_readable(dict(fields), FORMAT_VERSION, directory / JOURNAL)
            else:
                entry = Entry(**{key: fields[key] for key in fields if key != "mtime_ns"})
                entries[entry.name].append(entry)
    return dict(entries)
