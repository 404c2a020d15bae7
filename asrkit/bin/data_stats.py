"""Describe a data directory: how much speech it has, by whom, and in what words."""

import json
from dataclasses import dataclass
from pathlib import Path

from asrkit.app.data_stats import describe, format_description
from asrkit.app.outputs import Outputs
from asrkit.config import Settings, option, positional
from asrkit.formats.inspection import read_data_tables


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The data directory to describe.")
    json: bool = option(False, "Print JSON instead of a table.")


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {}


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    stats = describe(read_data_tables(arguments.data_dir))
    print(json.dumps(stats, ensure_ascii=False) if arguments.json else format_description(stats))
