"""Add a table of durations, frame counts or speakers' statistics to a data directory."""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app.data_measures import MeasureOptions, write_measures
from asrkit.config import Settings, positional


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The data directory to measure, which gets the table.")


OPTIONS = (Arguments, MeasureOptions)


def run(settings: Settings) -> None:
    write_measures(settings.get(Arguments).data_dir, settings.get(MeasureOptions))
