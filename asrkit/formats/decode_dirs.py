"""A recipe's decode directories: their names, and which of them have scores."""

import logging
import re
from pathlib import Path

from asrkit.errors import some
from asrkit.formats.training_log import training_began
from asrkit.stored.scores import SCORE_FILE

logger = logging.getLogger(__name__)
_NAME = re.compile(r"decode_(.+?)_((?:model|teacher|snapshot)\..*)")


def split_name(directory: Path) -> tuple[str, str]:
    """Return the set of `decode_<set>_<model>_...`, and all that follows it."""
    match = _NAME.fullmatch(name := directory.absolute().name)
    return (match[1], match[2]) if match else (name.removeprefix("decode_"), "")


def scored_in(experiment: Path) -> list[Path]:
    """Its decode directories that have scores, but for those left from an earlier training."""
    began = training_began(experiment / "results")
    scores = sorted(experiment.glob(f"decode_*/{SCORE_FILE}"))
    if old := [path.parent.name for path in scores if path.stat().st_mtime < began]:
        logger.warning(
            "%s: left out, as scored before it was trained again: %s", experiment, some(old)
        )
    return [path.parent for path in scores if path.parent.name not in old]
