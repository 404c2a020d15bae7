"""Report every problem of a data directory in one pass. The exit status is 1 if there is any.

Commands in wav.scp are run.
"""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrkit.config import Settings, option, positional
from asrkit.errors import UserError, some
from asrkit.features.survey import survey
from asrkit.formats.ark import read_matrix
from asrkit.formats.inspection import Inspection

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The directory.")
    read_audio: bool = option(True, "Decode every recording.")
    read_features: bool = option(True, "Read every matrix of feats.scp, if there is one.")


@dataclass(frozen=True)
class Requirements:
    """Requirements"""

    require: tuple[str, ...] = option((), "Tables that must exist, as in text,feats.scp.")
    ignore: tuple[str, ...] = option((), "Tables not to check.")


OPTIONS = (Arguments, Requirements)


def run(settings: Settings) -> None:
    arguments, requirements = settings.get(Arguments), settings.get(Requirements)
    inspection = inspect(arguments, requirements.ignore)
    for path in (arguments.data_dir / name for name in requirements.require):
        if not path.is_file():
            inspection.reject(UserError("there is no such file", where=path))
    data = inspection.usable()
    if empty := [name for name, text in data.tables.get("text", {}).items() if not text]:
        logger.warning("%d empty transcripts mean no speech: %s", len(empty), some(empty))
    inspection.raise_problems()
    logger.info("%s: %d utterances, and no problems", arguments.data_dir, len(data))


def inspect(arguments: Arguments, ignored: tuple[str, ...] = ()) -> Inspection:
    """Check the tables, and then the files that they point to."""
    inspection = Inspection(arguments.data_dir, ignored)
    data = inspection.locatable()
    if arguments.read_audio and "wav.scp" in data.tables:
        audio = survey(data, decode=True)
        for problem, utterances in audio.problems:
            inspection.reject(problem, utterances)
        if len(audio.rates) > 1:
            logger.warning("the sample rates are mixed: %s Hz", some(sorted(audio.rates), 10))
    if arguments.read_features:
        for name, location in data.tables.get("feats.scp", {}).items():
            try:
                read_matrix(location)
            except UserError as error:
                inspection.reject(error.at(name), [name])
    return inspection
