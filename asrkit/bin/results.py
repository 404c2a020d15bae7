"""Print the scores of decoded sets as one table, in Markdown."""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app.outputs import Outputs
from asrkit.app.results_table import results_table
from asrkit.config import Settings, positional


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    directories: tuple[Path, ...] = positional("Decode directories, or experiments that hold some.")


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {}


def run(settings: Settings) -> None:
    print(results_table(settings.get(Arguments).directories), end="")
