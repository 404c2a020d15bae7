"""Setting up the guard for a command, from its options and what its module says of them."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from asrkit.commands.inputs import Inputs, as_found
from asrkit.commands.outputs import Outputs
from asrkit.config import Settings
from asrkit.provenance.guard import Input, Output

_MODEL_NAMES = ("model", "pretrained", "pretrained_model")  # of a folder, or on the hub
_CLASS_NAMES = ("model_module", "objective", "updater")  # perhaps as file.py:Class


def outputs_of(options: Mapping[str, Any], settings: Settings, outputs: Outputs) -> list[Output]:
    given = ((files_of, options[name]) for name, files_of in outputs.items() if options[name])
    return [output for files_of, path in given for output in files_of(path, settings)]


def inputs_of(
    options: Mapping[str, Any], settings: Settings, outputs: Outputs, inputs: Inputs
) -> Iterator[Input]:
    for name, value in options.items():
        if name in inputs or name not in outputs:
            for path in _paths_in(name, value if isinstance(value, tuple) else [value], inputs):
                yield from inputs.get(name, as_found)(path, settings)


def _paths_in(name: str, values: Sequence[object], inputs: Inputs) -> Iterator[Path]:
    for value in filter(None, values):
        if isinstance(value, Path):
            yield value
        elif isinstance(value, str) and (name in _MODEL_NAMES or name in inputs):
            yield Path(value)
        elif isinstance(value, str) and name in _CLASS_NAMES:
            file, _, _ = value.rpartition(":")
            yield from filter(Path.is_file, [Path(file)])
