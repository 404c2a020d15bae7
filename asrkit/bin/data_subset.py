"""Take some of a data directory's utterances: those that pass every filter, then --count of them.

All of Kaldi's tables come along, features included.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app.data_subset import Filters, PickOptions, take_subset
from asrkit.app.outputs import Outputs, data_directory
from asrkit.config import Settings, positional
from asrkit.formats.datadir import require_another_directory
from asrkit.text.tokenizers import UnitOptions


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The data directory to take utterances from.")
    out_dir: Path = positional("The data directory to write.")

    def __post_init__(self) -> None:
        require_another_directory(self.out_dir, self.data_dir)


OPTIONS = (Arguments, PickOptions, Filters, UnitOptions)
OUTPUTS: Outputs = {"out_dir": data_directory}


def run(settings: Settings) -> None:
    arguments, tokenizer = settings.get(Arguments), settings.get(UnitOptions).build()
    filters, picking = settings.get(Filters), settings.get(PickOptions)
    take_subset(arguments.data_dir, filters, picking, tokenizer).write(arguments.out_dir)
