"""Average the weights of snapshots. This is average_checkpoints.py."""

from asrkit.app.averaging import AverageOptions, write_average
from asrkit.app.outputs import Outputs, one_file
from asrkit.config import Settings

OPTIONS = (AverageOptions,)
OUTPUTS: Outputs = {"out": one_file}


def run(settings: Settings) -> None:
    write_average(settings.get(AverageOptions))
