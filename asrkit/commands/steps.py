"""What each command reads and makes, so that all of them are checked and recorded in one way."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from asrkit.commands import agreement
from asrkit.commands.agreement import DecodingFiles
from asrkit.commands.guarding import inputs_of, outputs_of
from asrkit.commands.inputs import Inputs
from asrkit.commands.outputs import Outputs
from asrkit.config import Settings
from asrkit.files import claiming, guarded_by, is_stream
from asrkit.launch.submit import SOURCES_DIGEST
from asrkit.provenance.guard import OVERWRITE, UNGUARDED, Guard
from asrkit.provenance.ledger import Ledger, is_set, record_output
from asrkit.stored.made_from import Source
from asrkit.text.tokenizers import UnitOptions

_WITHIN_STEP = "ASRKIT_WITHIN_STEP"  # tells a command's jobs that it has checked for them
_AUDIO_TABLES = ("segments", "reco2file_and_channel")
LABELS = ("text", "utt2spk")


@dataclass(frozen=True)
class Step:
    outputs: Sequence[Path]
    sources: Sequence[Source]
    settings: Mapping[str, Any] = field(default_factory=dict)


@contextmanager
def tracked(
    command: str, module: ModuleType, settings: Settings, classes: Sequence[type]
) -> Iterator[None]:
    """Guard a command's outputs, refuse stale input and a second run, and record what it made.

    The training commands check their input and keep their record in training_origin.py.
    """
    values = {k: v for kind in classes for k, v in vars(settings.get(kind)).items()}
    outputs: Outputs = getattr(module, "OUTPUTS", {})
    inputs: Inputs = getattr(module, "INPUTS", {})
    ledger = Ledger()
    is_job = bool(values.get("job") or os.environ.get(_WITHIN_STEP))
    describe = None if is_job else getattr(module, "step", None)
    step = describe(settings, ledger) if describe else Step([], [])
    files = [output for output in step.outputs if not is_stream(output)]
    guard = Guard(
        command,
        outputs=[] if is_set(UNGUARDED) else outputs_of(values, settings, outputs),
        inputs=[] if is_job else inputs_of(values, settings, outputs, inputs),
        recorded=files,
        overwrite=is_job or values["overwrite"] or is_set(OVERWRITE),
    )
    with guarded_by(guard), ExitStack() as claims:
        for output in files:
            claims.enter_context(claiming(output))
        if not is_job:
            guard.require_room()
        ledger.require_fresh(step.sources)
        sources = ledger.with_digests(step.sources)
        if describe:
            for_jobs = {_WITHIN_STEP: command, SOURCES_DIGEST: agreement.digest_of_all(sources)}
            for name, value in for_jobs.items():
                os.environ[name] = value
                claims.callback(os.environ.pop, name)
        yield
        for output in filter(Path.is_file, files):
            record_output(output, command, sources, step.settings)
        guard.finish()


def given_files(**paths: Path | None) -> list[Source]:
    return [Source(role, path) for role, path in paths.items() if path]


def table_sources(directory: Path, *names: str) -> list[Source]:
    return [Source(name, directory / name, "table") for name in names]


def audio_sources(directory: Path) -> list[Source]:
    return [
        Source("wav.scp", directory / "wav.scp", "scp"),
        *table_sources(directory, *_AUDIO_TABLES),
    ]


def unit_sources(units: UnitOptions) -> list[Source]:
    return given_files(nlsyms=units.nlsyms, bpemodel=units.bpemodel)


def recognition_step(output: Path, data_json: Path, settings: Settings, ledger: Ledger) -> Step:
    files = settings.get(DecodingFiles)
    agreement.require_same_features(files, data_json, ledger)
    sources = [Source("data_json", data_json, "data.json"), *files.sources()]
    return Step([output], [*sources, *agreement.config_sources(settings)], files.search(settings))
