"""The entries of a data.json, from a table for each of their keys, as KEY:FILE[:TYPE]."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from asrkit.errors import UserError
from asrkit.formats.tables import read_table, require_same_keys

_TYPES: dict[str, Callable[[str], object]] = {
    "str": str,
    "int": int,
    "float": float,
    "shape": lambda text: [int(size) for size in text.split(",")],
}


def entries_from_tables(
    inputs: Sequence[Sequence[str]], outputs: Sequence[Sequence[str]], others: Sequence[str]
) -> dict[str, Any]:
    """Build data.json's entries. `inputs` and `outputs` hold the tables of each stream."""
    columns = {spec: _read(spec) for specs in (*inputs, *outputs, others) for spec in specs}
    if not columns:
        raise UserError("no table is given")
    require_same_keys({Path(spec.split(":")[1]): table for spec, table in columns.items()})

    def values(specs: Sequence[str], utterance: str) -> dict[str, object]:
        return {spec.split(":")[0]: columns[spec][utterance] for spec in specs}

    def streams(all_specs: Sequence[Sequence[str]], name: str, utterance: str) -> list[object]:
        numbered = enumerate(all_specs, 1)
        return [{"name": f"{name}{n}", **values(specs, utterance)} for n, specs in numbered]

    return {
        utterance: {
            "input": streams(inputs, "input", utterance),
            "output": streams(outputs, "target", utterance),
            **values(others, utterance),
        }
        for utterance in next(iter(columns.values()))
    }


def _read(spec: str) -> dict[str, object]:
    try:
        _, path, kind = [*spec.split(":"), "str"][:3]
        return {name: _TYPES[kind](text) for name, text in read_table(Path(path)).items()}
    except (KeyError, ValueError) as error:
        cure = f"Give KEY:FILE or KEY:FILE:TYPE, with values of a type among {', '.join(_TYPES)}."
        raise UserError(f"cannot be read ({error})", where=spec, cure=cure) from None
