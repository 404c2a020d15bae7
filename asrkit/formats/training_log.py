"""`results/log`, ESPnet1's list of training records, and the snapshots that they describe."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from asrkit.errors import UserError
from asrkit.files import read_json

Record = dict[str, Any]
VALIDATION = "validation/main/"
# The start of the keys, by the part of a snapshot that they measure
VALIDATION_OF = {"model": VALIDATION, "teacher": "validation/teacher/"}
_HIGHER_IS_BETTER = ("acc", "accuracy")


def read_log(path: Path) -> list[Record]:
    records = read_json(path)
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise UserError("this is not a training log", where=path)
    return records


def snapshot_name(record: Record) -> str:
    """The snapshot that was saved with a validation. ESPnet1's logs do not name it."""
    return str(record.get("snapshot") or f"snapshot.ep.{record['epoch']}")


def training_began(directory: Path) -> float:
    """Estimate when training began, from its newest validated snapshot; 0 if that is gone."""
    log = directory / "log"
    saved = [record for record in read_log(log) if "snapshot" in record] if log.is_file() else []
    if saved and (snapshot := directory / saved[-1]["snapshot"]).exists():
        return snapshot.stat().st_mtime - saved[-1]["elapsed_time"]
    return 0.0


def best_first(records: Iterable[Record], key: str) -> list[Record]:
    """Rank the records that have a finite value for `key`. Of equals, the earlier comes first."""
    sign = -1 if key.rsplit("/", 1)[-1] in _HIGHER_IS_BETTER else 1
    scored = [r for r in records if r.get(key) is not None and math.isfinite(r[key])]
    return sorted(scored, key=lambda record: sign * record[key])
