"""Add a table of durations, frame counts or speakers' statistics to a data directory."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from asrkit.app.data_measures import DEFAULT_ARK, MeasureOptions, write_measures
from asrkit.app.inputs import Inputs, tables_but
from asrkit.app.outputs import Outputs
from asrkit.config import Settings, positional
from asrkit.provenance.guard import Input, Output


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The data directory to measure, which gets the table.")


def _table(directory: Path, settings: Settings) -> Iterator[Output]:
    options = settings.get(MeasureOptions)
    yield directory / options.table
    if options.table == "cmvn.scp" and not options.ark:
        yield directory / DEFAULT_ARK


def _archive(path: Path, settings: Settings) -> list[Output]:
    return [path] if settings.get(MeasureOptions).table == "cmvn.scp" else []


def _other_tables(directory: Path, settings: Settings) -> Iterator[Input]:
    return tables_but([settings.get(MeasureOptions).table], directory)


OPTIONS = (Arguments, MeasureOptions)
OUTPUTS: Outputs = {"data_dir": _table, "ark": _archive}
INPUTS: Inputs = {"data_dir": _other_tables}


def run(settings: Settings) -> None:
    write_measures(settings.get(Arguments).data_dir, settings.get(MeasureOptions))
