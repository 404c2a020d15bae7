"""The checks that `data validate` and `data fix` share."""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrkit.audio.survey import survey
from asrkit.config import option
from asrkit.errors import UserError, some
from asrkit.formats.ark import read_matrix
from asrkit.formats.inspection import Inspection

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class CheckOptions:
    """Checks"""

    read_audio: bool = option(True, "Decode every recording, to find damaged audio.")
    read_features: bool = option(True, "Read every matrix of feats.scp, if there is one.")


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
