"""Report every problem of a data directory in one pass. The exit status is 1 if there is any.

Commands in wav.scp are run.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.data.data_checks import CheckOptions, Requirements, validate
from asrkit.commands.outputs import Outputs
from asrkit.config import Settings, positional


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The data directory to check.")


OPTIONS = (Arguments, CheckOptions, Requirements)
OUTPUTS: Outputs = {}


def run(settings: Settings) -> None:
    directory = settings.get(Arguments).data_dir
    validate(directory, settings.get(CheckOptions), settings.get(Requirements))
