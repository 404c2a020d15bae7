"""Copy a data directory, perhaps under other ids or at another speed."""

from dataclasses import dataclass, replace
from pathlib import Path

from asrkit.app.data_copy import CopyOptions, copy_data
from asrkit.app.outputs import Outputs, data_directory
from asrkit.config import Settings, positional
from asrkit.formats.datadir import require_another_directory


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The directory to copy.")
    out_dir: Path = positional("The directory to write.")

    def __post_init__(self) -> None:
        require_another_directory(self.out_dir, self.data_dir)


OPTIONS = (Arguments, CopyOptions)
OUTPUTS: Outputs = {"out_dir": data_directory}


def run(settings: Settings) -> None:
    arguments, options = settings.get(Arguments), settings.get(CopyOptions)
    # An empty --utt-prefix or --spk-prefix also wins over --prefix.
    if not settings.first_given("utt_prefix"):
        options = replace(options, utt_prefix=options.prefix)
    if not settings.first_given("spk_prefix"):
        options = replace(options, spk_prefix=options.prefix)
    copy_data(arguments.data_dir, arguments.out_dir, options)
