"""Running a command under the guard: its inputs and outputs are checked, and then recorded."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import filterfalse
from pathlib import Path
from typing import Any

from asrkit.audio.shortfalls import gathering_shortfalls
from asrkit.commands.command import Command
from asrkit.commands.inputs import Inputs, as_found
from asrkit.commands.outputs import Output, Recorded
from asrkit.commands.steps import Step
from asrkit.config import Settings
from asrkit.config.paths import class_names
from asrkit.files import claiming, guarded_by, is_stream
from asrkit.launch.submit import SOURCES_DIGEST
from asrkit.provenance.file_digests import of_words
from asrkit.provenance.guard import OVERWRITE, UNGUARDED, Guard, Input
from asrkit.provenance.ledger import Ledger, is_set, record_output

_WITHIN_STEP = "ASRKIT_WITHIN_STEP"  # tells a command's jobs that it has checked for them
_MODEL_NAMES = ("model", "pretrained", "pretrained_model")  # of a folder, or on the hub
_CLASS_NAMES = ("model_module", "objective", "updater")  # perhaps as file.py:Class


@contextmanager
def tracked(command: Command, settings: Settings, classes: Sequence[type]) -> Iterator[None]:
    """Guard a command's outputs, refuse stale input and a second run, and record what it made.

    The training commands check their input and keep their record in training_origin.py.
    """
    values = {k: v for kind in classes for k, v in vars(settings.get(kind)).items()}
    ledger = Ledger()
    is_job = bool(values.get("job") or os.environ.get(_WITHIN_STEP))
    described = command.step(settings, ledger) if command.step and not is_job else None
    step = described or Step(outputs=[])
    outputs = _outputs_of(command, values, settings) if described or not is_set(UNGUARDED) else []
    recorded = (output.path for output in outputs if isinstance(output, Recorded))
    files = [*filterfalse(is_stream, recorded if step.outputs is None else step.outputs)]
    written = [output.path if isinstance(output, Recorded) else output for output in outputs]
    guard = Guard(
        command.name,
        outputs=[] if is_set(UNGUARDED) else written,
        inputs=[] if is_job else _inputs_of(command, values, settings),
        recorded=files,
        overwrite=is_job or values["overwrite"] or is_set(OVERWRITE),
    )
    with guarded_by(guard), gathering_shortfalls(), ExitStack() as claims:
        for output in files:
            claims.enter_context(claiming(output))
        if not is_job:
            guard.require_room()
        ledger.require_fresh(step.sources)
        sources = ledger.with_digests(step.sources)
        if described:
            digest = of_words(source.digest for source in sources)
            for_jobs = {_WITHIN_STEP: command.name, SOURCES_DIGEST: digest}
            for name, value in for_jobs.items():
                os.environ[name] = value
                claims.callback(os.environ.pop, name)
        yield
        for output in filter(Path.is_file, files):
            record_output(output, command.name, sources, step.settings)
        guard.finish()


def _outputs_of(command: Command, values: Mapping[str, Any], settings: Settings) -> list[Output]:
    given = ((files_of, values[name]) for name, files_of in command.OUTPUTS.items() if values[name])
    return [output for files_of, path in given for output in files_of(path, settings)]


def _inputs_of(command: Command, values: Mapping[str, Any], settings: Settings) -> Iterator[Input]:
    inputs = command.INPUTS
    for name, value in values.items():
        if name in inputs or name not in command.OUTPUTS:
            for path in _paths_in(name, value if isinstance(value, tuple) else [value], inputs):
                yield from inputs.get(name, as_found)(path, settings)


def _paths_in(name: str, values: Sequence[object], inputs: Inputs) -> Iterator[Path]:
    for value in filter(None, values):
        if isinstance(value, Path):
            yield value
        elif isinstance(value, str) and (name in _MODEL_NAMES or name in inputs):
            yield Path(value)
        elif isinstance(value, str) and name in _CLASS_NAMES:
            files = (Path(each.rpartition(":")[0]) for each in class_names(value))
            yield from filter(Path.is_file, files)
