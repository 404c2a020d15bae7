"""Write configs that suit a training set: train or fine_tune, specaug, lm and so on.

variables.conf gets the choices that belong to run.sh.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from asrkit.app.suggested_configs import write_suggestions
from asrkit.config import Settings, option, positional


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The training set's data directory.")
    out_dir: Path = positional("The directory that gets the configs.")
    pretrained: bool = option(False, "Suggest for fine-tuning, not for training from scratch.")
    units: Literal["char", "word", "bpe", "unigram"] | None = option(
        None, "The token units, if they are already decided."
    )
    epochs: int | None = option(None, "The number of epochs, if it is already decided.", at_least=1)


OPTIONS = (Arguments,)


def run(settings: Settings) -> None:
    write_suggestions(**vars(settings.get(Arguments)))
