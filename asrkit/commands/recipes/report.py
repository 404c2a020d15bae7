"""Write one self-contained HTML page about some experiments.

It has their scores and curves side by side, and for each decoded set the speakers, the common
confusions, and the worst utterances with their audio.
"""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.outputs import Outputs, one_file
from asrkit.config import Settings, option, positional
from asrkit.files import write_text
from asrkit.report.page import render
from asrkit.report.runs import Run

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    exp_dirs: tuple[Path, ...] = positional("Experiments, such as exp/train_pytorch_train.")
    out: Path = option(Path("report.html"), "The page to write.")
    worst: int = option(
        10, "How many of each set's worst utterances to show.", at_least=0, at_most=200
    )
    data_dirs: tuple[Path, ...] = option(
        (), "The sets' data directories, for the audio; else those of each experiment's recipe."
    )
    allow_commands: bool = option(False, "Run the shell commands that a wav.scp gives for audio.")


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {"out": one_file}


def run(settings: Settings) -> None:
    options = settings.get(Arguments)
    each_once = {directory.resolve(): directory for directory in options.exp_dirs}
    runs = [Run.read(directory) for directory in each_once.values()]
    write_text(options.out, render(runs, options.worst, options.data_dirs, options.allow_commands))
    logger.info("wrote %s", options.out)
