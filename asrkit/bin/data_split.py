"""Divide a data directory into OUT_ROOT/train, dev and test, with no speaker in two of them.

Where there are too few speakers for that, it says so and divides by utterance. The copies of an
utterance, at any speed and under any id, go to one set.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from asrkit.app.data_split import SplitOptions, split_data
from asrkit.app.outputs import Outputs, data_directory
from asrkit.config import Settings, positional
from asrkit.formats.datadir import require_another_directory
from asrkit.provenance.guard import Output


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The data directory to divide.")
    out_root: Path = positional("The folder that gets the data directories train, dev and test.")

    def __post_init__(self) -> None:
        for name in ("train", "dev", "test"):
            require_another_directory(self.out_root / name, self.data_dir)


def _sets(root: Path, settings: Settings) -> Iterator[Output]:
    options = settings.get(SplitOptions)
    for name, share in {"train": None, "dev": options.dev, "test": options.test}.items():
        if share != 0:
            yield from data_directory(root / name, settings)


OPTIONS = (Arguments, SplitOptions)
OUTPUTS: Outputs = {"out_root": _sets}


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    split_data(arguments.data_dir, arguments.out_root, settings.get(SplitOptions))
