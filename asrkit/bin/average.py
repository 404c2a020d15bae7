"""Average the weights of snapshots. This is average_checkpoints.py."""

from asrkit.app.averaging import AverageOptions, write_average
from asrkit.config import Settings

OPTIONS = (AverageOptions,)


def run(settings: Settings) -> None:
    write_average(settings.get(AverageOptions))
