"""Writing the page about some experiments."""

import logging
from collections.abc import Sequence
from pathlib import Path

from asrkit.files import write_text
from asrkit.report.page import render
from asrkit.report.runs import Run

logger = logging.getLogger(__name__)


def write_report(
    exp_dirs: Sequence[Path], out: Path, worst: int, data_dirs: Sequence[Path], allow_commands: bool
) -> None:
    each_once = {directory.resolve(): directory for directory in exp_dirs}
    runs = [Run.read(directory) for directory in each_once.values()]
    write_text(out, render(runs, worst, data_dirs, allow_commands))
    logger.info("wrote %s", out)
