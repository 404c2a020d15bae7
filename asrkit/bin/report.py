"""Write one self-contained HTML page about some experiments.

It has their scores and curves side by side, and for each decoded set the speakers, the common
confusions, and the worst utterances with their audio.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app.outputs import Outputs, one_file
from asrkit.app.report_page import write_report
from asrkit.config import Settings, option, positional


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    exp_dirs: tuple[Path, ...] = positional("Experiments, such as exp/train_pytorch_train.")
    out: Path = option(Path("report.html"), "The page to write.", aliases=("output",))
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
    write_report(**vars(settings.get(Arguments)))
