"""The snapshots in a training directory: whose they are, which is newest, and which may go."""

import logging
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from asrkit.errors import UserError
from asrkit.files import PARTIAL_SUFFIX, atomic_write, locked
from asrkit.stored.made_from import record_path
from asrkit.stored.versions import VERSION_KEY, require_readable
from asrkit.weights import files

logger = logging.getLogger(__name__)
FORMAT_VERSION = 1
_NAME = re.compile(r"snapshot\.(ep|iter)\.(\d+)")
_RESULTS = ("log", "*.best", "att_ws", "ctc_prob")


def write_snapshot(path: Path, parts: dict[str, Any]) -> None:
    files.save(path, {VERSION_KEY: FORMAT_VERSION, **parts})


def read_snapshot(path: Path) -> dict[str, Any]:
    snapshot = files.load(path)
    if VERSION_KEY not in snapshot:
        cure = "To start from its weights, use --enc-init and --dec-init."
        raise UserError("this is not a snapshot of asrkit's", where=path, cure=cure)
    require_readable(snapshot, FORMAT_VERSION, path)
    return snapshot


@contextmanager
def claimed(directory: Path) -> Iterator[None]:
    """Keep other runs out, and clear away what a killed one left half written."""
    with locked(directory / ".lock", "another run is training here"):
        for leftover in directory.rglob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink()
        yield


def _numbered(directory: Path, kind: str) -> list[Path]:
    matches = filter(None, (_NAME.fullmatch(path.name) for path in directory.iterdir()))
    newest_first = sorted((m for m in matches if m[1] == kind), key=lambda m: -int(m[2]))
    return [directory / match[0] for match in newest_first]


def newest_whole(directory: Path) -> Path | None:
    """The snapshot that has come furthest, by its content: copying resets times."""
    whole = []
    for kind in ("ep", "iter"):
        for path in _numbered(directory, kind):
            try:
                state = read_snapshot(path)["updater"]
            except files.DamagedFile as error:
                logger.warning("%s; passing over it", error)
                continue
            whole.append((state["updates"] + state["skipped"], path))
            break
    return max(whole)[1] if whole else None


def set_aside(directory: Path, own: Collection[str]) -> None:
    """Move away what another history left here, so that it is neither mixed in nor lost."""
    snapshots = _numbered(directory, "ep") + _numbered(directory, "iter")
    foreign = [path for path in snapshots if path.name not in own]
    if not own:
        foreign += [path for pattern in _RESULTS for path in directory.glob(pattern)]
    if foreign:
        shelf = next(p for n in count(1) if not (p := directory / f"earlier.{n}").exists())
        shelf.mkdir()
        if not own:
            foreign += directory.glob("model.json")
            foreign += filter(Path.exists, [record_path(path) for path in foreign])
        for path in foreign:
            path.rename(shelf / path.name)
        logger.warning("moved %d files of an earlier run to %s", len(foreign), shelf)


def bring_along(snapshot: Path, history: Sequence[str], directory: Path) -> None:
    """Copy in a snapshot from elsewhere and its forerunners, which averaging may need."""
    sources = {name: snapshot.with_name(name) for name in history} | {history[-1]: snapshot}
    for name, source in sources.items():
        if source.exists() and not (directory / name).exists():
            with source.open("rb") as original, atomic_write(directory / name) as copy:
                shutil.copyfileobj(original, copy)
