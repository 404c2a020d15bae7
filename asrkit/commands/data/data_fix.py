"""Keep what is consistent and readable in a data directory, in tables that Kaldi accepts too.

Each problem that `asrkit data validate` reports is settled by dropping its utterances. Before
anything changes, the tables are copied to DATA_DIR/.backup, or to .backup.2 and so on.
"""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.data.data_validate import CheckOptions, inspect
from asrkit.commands.outputs import Outputs, only_added_to
from asrkit.config import Settings, positional
from asrkit.errors import raise_together

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    data_dir: Path = positional("The data directory to fix in place.")


OPTIONS = (Arguments, CheckOptions)
OUTPUTS: Outputs = {"data_dir": only_added_to}


def run(settings: Settings) -> None:
    directory = settings.get(Arguments).data_dir
    inspection = inspect(directory, settings.get(CheckOptions))
    raise_together(inspection.unreadable, f"{directory} is left as it is, since it cannot be read")
    data = inspection.usable()
    if not data:
        raise_together(
            inspection.problems, f"{directory} is left as it is, since nothing is usable"
        )
    for problem in inspection.problems:
        logger.warning("%s", problem)
    logger.info("%d utterances are dropped", inspection.count_dropped())
    data.write(directory)
