"""The settings in which some runs differ."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from asrkit.files import read_json

# These say where or how a run was kept, and not what was trained.
_INCIDENTAL = {"outdir", "tensorboard_dir", "resume", "dist_url", "asrkit_format", "requires"}
_ABSENT = "–"


def read_settings(description: Path) -> dict[str, Any]:
    """Read the settings of a model.json, if there is one, with each transform as its own."""
    content = read_json(description) if description.is_file() else None
    stored = content[-1] if isinstance(content, list) and content else content
    if not isinstance(stored, dict):
        return {}
    settings = {name: value for name, value in stored.items() if name not in _INCIDENTAL}
    if isinstance(tokens := settings.pop("char_list", None), list):
        settings["tokens"] = len(tokens)
    return dict(_flattened("", settings))


def differences(runs: Sequence[Mapping[str, Any]]) -> dict[str, list[str]]:
    """Return each run's value of the settings that differ. Unknown settings differ from none."""
    rows = {}
    for name in sorted({name for settings in runs for name in settings}):
        values = [_as_text(settings.get(name)) for settings in runs]
        if len({value for value, settings in zip(values, runs, strict=True) if settings}) > 1:
            rows[name] = values
    return rows


def _flattened(name: str, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, dict):
        parts = [(str(key).replace("_", "-"), item) for key, item in value.items()]
        return [pair for key, item in parts for pair in _flattened(f"{name} {key}".strip(), item)]
    if value and isinstance(value, list) and all(isinstance(item, dict) for item in value):
        rows: dict[str, str] = {}
        for transform in value:
            key = f"{name} {transform.get('type', '')}"
            options = (f"{k}: {_as_text(v)}" for k, v in transform.items() if k != "type")
            rows[key] = "; ".join(filter(None, (rows.get(key), ", ".join(options) or "on")))
        return list(rows.items())
    return [(name, value)]


def _as_text(value: Any) -> str:
    if value is None or value in ("", []):
        return _ABSENT
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
