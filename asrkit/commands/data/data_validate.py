"""Report every problem of a data directory in one pass. The exit status is 1 if there is any.

Commands in wav.scp are run.
"""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrkit.audio.survey import survey
from asrkit.commands.outputs import Outputs
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError, some
from asrkit.formats.ark import read_matrix
from asrkit.formats.inspection import Inspection

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    data_dir: Path = positional("The data directory to check.")
    require: tuple[str, ...] = option((), "Tables that must exist, as in text,feats.scp.")
    ignore: tuple[str, ...] = option((), "Tables that are not checked, as in feats.scp,utt2dur.")


@dataclass(frozen=True)
class CheckOptions:
    """Checks"""

    read_audio: bool = option(True, "Decode every recording, to find damaged audio.")
    read_features: bool = option(True, "Read every matrix of feats.scp, if there is one.")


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


def inspect(directory: Path, options: CheckOptions, ignored: tuple[str, ...] = ()) -> Inspection:
    """Check the tables, and then the files that they point to."""
    inspection = Inspection(directory, ignored)
    data = inspection.locatable()
    if options.read_audio and "wav.scp" in data.tables:
        audio = survey(data, decode=True)
        for problem, utterances in audio.problems:
            inspection.reject(problem, utterances)
        if len(audio.rates) > 1:
            logger.warning("the sample rates are mixed: %s Hz", some(sorted(audio.rates), 10))
    if options.read_features:
        for name, location in data.tables.get("feats.scp", {}).items():
            try:
                read_matrix(location)
            except UserError as error:
                inspection.reject(error.at(name), [name])
    return inspection
