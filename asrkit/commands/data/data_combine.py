"""Join data directories in a new one. The first argument is the output, as in Kaldi.

A table that some of them lack is left out, but for text, which all or none must have.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.outputs import Outputs, data_directory
from asrkit.config import Settings, positional
from asrkit.formats.combination import combine
from asrkit.formats.datadir import require_another_directory
from asrkit.formats.inspection import read_data_tables


@dataclass(frozen=True)
class Arguments:
    out_dir: Path = positional("The directory to write.")
    data_dirs: tuple[Path, ...] = positional("The directories to join.")

    def __post_init__(self) -> None:
        for directory in self.data_dirs:
            require_another_directory(self.out_dir, directory)


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {"out_dir": data_directory}


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    combine({path: read_data_tables(path) for path in arguments.data_dirs}).write(arguments.out_dir)
