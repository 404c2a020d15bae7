"""Kaldi's tables hold absolute paths, so those of a moved or copied recipe must be mended."""

import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path

from asrkit.files import atomic_write, guarded_by
from asrkit.provenance.digests import blocks_of, first_archive
from asrkit.provenance.guard import Guard
from asrkit.provenance.ledger import Ledger, write_for_bytes

logger = logging.getLogger(__name__)


def follow_move(feature_dirs: Sequence[Path], data_dirs: Sequence[Path]) -> None:
    """Point the tables in these directories, which lead from the recipe's, at its own files."""
    moves: dict[Path, Path] = {}
    for directory in feature_dirs:
        archive = first_archive(directory / "feats.scp")
        if not (archive and archive.is_absolute() and (directory / archive.name).is_file()):
            continue
        old, depth = archive.parent, len(directory.parts)
        if old.parts[-depth:] != directory.parts or (old.exists() and old.samefile(directory)):
            continue
        if (old_recipe := Path(*old.parts[:-depth])).exists():
            moves[old] = directory.absolute()
        else:  # and any corpus within it has come along
            moves[old_recipe] = Path.cwd()
    if not moves:
        return
    logger.info("this recipe has been moved or copied, so its tables get its new place")
    patterns = "wav.scp", "data*.json", "feats.*.scp", "feats.scp"  # the telling one last
    with guarded_by(Guard("recipe")):  # which keeps each table its author's
        for pattern in patterns:
            for directory in (*data_dirs, *feature_dirs):
                for table in directory.glob(pattern):
                    _rewrite(table, moves)


def _rewrite(table: Path, moves: dict[Path, Path]) -> None:
    def spelt(directory: Path) -> bytes:
        as_json = json.dumps(f"{directory}/", ensure_ascii=False)[:-1]
        return os.fsencode(as_json if table.suffix == ".json" else f" {directory}/")

    start = next(blocks_of(table), b"")
    if not (old := next((old for old in moves if spelt(old) in start), None)):
        return
    record = Ledger().record_of(table)
    with atomic_write(table) as file:
        for block in blocks_of(table):
            file.write(block.replace(spelt(old), spelt(moves[old])))
    if record:
        write_for_bytes(table, record)
