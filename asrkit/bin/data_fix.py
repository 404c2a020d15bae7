"""Keep what is consistent and readable in a data directory, in tables that Kaldi accepts too.

Each problem that `asrkit data validate` reports is settled by dropping its utterances. Before
anything changes, the tables are copied to DATA_DIR/.backup, or to .backup.2 and so on.
"""

import logging

from asrkit.bin.data_validate import Arguments, inspect
from asrkit.config import Settings
from asrkit.errors import raise_together

logger = logging.getLogger(__name__)
OPTIONS = (Arguments,)


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    directory, inspection = arguments.data_dir, inspect(arguments)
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
