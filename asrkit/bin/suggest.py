"""Write configs that suit a training set: train or fine_tune, specaug, lm and so on.

variables.conf gets the choices that belong to run.sh.
"""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import yaml

from asrkit.config import Settings, option, positional
from asrkit.errors import UserError
from asrkit.features.survey import durations
from asrkit.files import read_text, write_text
from asrkit.formats.inspection import read_data_tables
from asrkit.recipes.suggestions import Suggestions

logger = logging.getLogger(__name__)
_LITTLE_HOURS = 10
_HEADING = "# Suggested for this data, and written anew by each run. Edit a copy in conf/.\n"


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The training set.")
    out_dir: Path = positional("Gets the configs.")
    pretrained: bool = option(False, "For fine-tuning, not for training from scratch.")
    units: Literal["char", "word", "bpe", "unigram"] | None = option(None, "If already decided.")
    epochs: int | None = option(None, "Likewise.", at_least=1)


OPTIONS = (Arguments,)


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    data = read_data_tables(arguments.data_dir)
    if "text" not in data.tables:
        cure = "Give transcribed speech as --data, and this as --unlabeled."
        raise UserError("has no transcripts to learn from", where=arguments.data_dir, cure=cure)
    suggested = Suggestions(
        sum(durations(data).values()),
        list(data.tables["text"].values()),
        arguments.pretrained,
        arguments.units,
        arguments.epochs,
    )
    for name, config in suggested.configs().items():
        content = _HEADING + yaml.safe_dump(config, sort_keys=False)
        path = arguments.out_dir / f"{name}.yaml"
        if not path.exists() or read_text(path) != content:  # packing goes by its time
            write_text(path, content)
    defaults = (f': "${{{name}:={value}}}"\n' for name, value in suggested.variables().items())
    write_text(arguments.out_dir / "variables.conf", "".join(defaults))
    logger.info("%.1f minutes to train on, in %s units", suggested.seconds / 60, suggested.units)
    if not arguments.pretrained and suggested.units != "word" and suggested.hours < _LITTLE_HOURS:
        logger.warning(
            "that is little for an open vocabulary. Fine-tuning will do far better: "
            "give --pretrained, for English --pretrained facebook/wav2vec2-base-960h"
        )
