"""Keep what is consistent and readable in a data directory, in tables that Kaldi accepts too.

Each problem that `asrkit data validate` reports is settled by dropping its utterances. Before
anything changes, the tables are copied to DATA_DIR/.backup, or to .backup.2 and so on.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.data.data_checks import CheckOptions, fix
from asrkit.commands.outputs import Outputs, only_added_to
from asrkit.config import Settings, positional


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The data directory to fix in place.")


OPTIONS = (Arguments, CheckOptions)
OUTPUTS: Outputs = {"data_dir": only_added_to}


def run(settings: Settings) -> None:
    fix(settings.get(Arguments).data_dir, settings.get(CheckOptions))
