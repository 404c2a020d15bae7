"""Keep what is consistent and readable in a data directory, in tables that Kaldi accepts too.

Each problem that `asrkit data validate` reports is settled by dropping its utterances. Before
anything changes, the tables are copied to DATA_DIR/.backup, or to .backup.2 and so on.
"""

import itertools
import logging
from pathlib import Path

from asrkit.bin.data_validate import Arguments, inspect
from asrkit.config import Settings
from asrkit.errors import raise_together
from asrkit.files import atomic_write
from asrkit.formats.data_tables import table_files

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
    if _contents(directory) == {name: text.encode() for name, text in data.contents().items()}:
        logger.info("%s: %d utterances, and nothing to fix", directory, len(data))
        return
    backup = _back_up(directory)
    data.write(directory)
    logger.info("dropped %d; the earlier tables are in %s", inspection.count_dropped(), backup)


def _contents(directory: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in table_files(directory)}


def _back_up(directory: Path) -> Path:
    names = itertools.chain([".backup"], (f".backup.{n}" for n in itertools.count(2)))
    backup = next(directory / name for name in names if not (directory / name).exists())
    for name, content in _contents(directory).items():
        with atomic_write(backup / name) as file:
            file.write(content)
    return backup
