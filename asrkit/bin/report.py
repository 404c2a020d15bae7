"""Write one self-contained HTML page about some experiments.

It has their scores and curves side by side, and for each decoded set the speakers, the common
confusions, and the worst utterances with their sound.
"""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrkit.config import Settings, option, positional
from asrkit.files import write_text
from asrkit.report.page import render
from asrkit.report.runs import Run

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    exp_dirs: tuple[Path, ...] = positional("Experiments, such as exp/train_pytorch_train.")
    out: Path = option(Path("report.html"), "The page to write.", aliases=("output",))
    worst: int = option(10, "Utterances shown for each set.", at_least=0, at_most=200)
    data_dirs: tuple[Path, ...] = option(
        (), "The sets' data directories, for the sound; else those of each experiment's recipe."
    )


OPTIONS = (Arguments,)


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    each_once = {directory.resolve(): directory for directory in arguments.exp_dirs}
    runs = [Run.read(directory) for directory in each_once.values()]
    write_text(arguments.out, render(runs, arguments.worst, arguments.data_dirs))
    logger.info("wrote %s", arguments.out)
