"""Write configs that suit a training set: train or fine_tune, specaug, lm and so on.

variables.conf gets the choices that belong to run.sh.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app.outputs import Outputs
from asrkit.app.suggested_configs import Decided, write_suggestions
from asrkit.config import Settings, positional
from asrkit.provenance.guard import Output, Unforeseen


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The training set's data directory.")
    out_dir: Path = positional("The directory that gets the configs.")


def _configs(directory: Path, settings: Settings) -> list[Output]:
    """Which of them suit is known once the data is read."""
    return [Unforeseen(directory)]


OPTIONS = (Arguments, Decided)
OUTPUTS: Outputs = {"out_dir": _configs}


def run(settings: Settings) -> None:
    write_suggestions(**vars(settings.get(Arguments)), decided=settings.get(Decided))
