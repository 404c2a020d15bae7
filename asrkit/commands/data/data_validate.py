"""Report every problem of a data directory in one pass. The exit status is 1 if there is any.

Commands in wav.scp are run.
"""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.data.data_checks import CheckOptions, inspect
from asrkit.commands.outputs import Outputs
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError, some

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The data directory to check.")
    require: tuple[str, ...] = option((), "Tables that must exist, as in text,feats.scp.")
    ignore: tuple[str, ...] = option((), "Tables that are not checked, as in feats.scp,utt2dur.")


OPTIONS = (Arguments, CheckOptions)
OUTPUTS: Outputs = {}


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    directory = arguments.data_dir
    inspection = inspect(directory, settings.get(CheckOptions), arguments.ignore)
    for path in (directory / name for name in arguments.require):
        if not path.is_file():
            inspection.reject(UserError("there is no such file", where=path))
    data = inspection.usable()
    if empty := [name for name, text in data.tables.get("text", {}).items() if not text]:
        logger.warning("%d empty transcripts mean no speech: %s", len(empty), some(empty))
    inspection.raise_problems()
    logger.info("%s: %d utterances, and no problems", directory, len(data))
