"""Writing the configs that suit a training set."""

import logging
from pathlib import Path

import yaml

from asrkit.errors import UserError
from asrkit.features.bandwidth import is_telephone_speech
from asrkit.features.survey import durations
from asrkit.files import read_text, write_text
from asrkit.formats.inspection import read_data_tables
from asrkit.recipes.suggestions import Suggestions

logger = logging.getLogger(__name__)
_LITTLE_HOURS = 10
_HEADING = "# Suggested for this data, and written anew by each run. Edit a copy in conf/.\n"


def write_suggestions(
    data_dir: Path, out_dir: Path, pretrained: bool, units: str | None, epochs: int | None
) -> None:
    data = read_data_tables(data_dir)
    if "text" not in data.tables:
        cure = "Give transcribed speech as --data, and this as --unlabeled."
        raise UserError("has no transcripts to learn from", where=data_dir, cure=cure)
    suggested = Suggestions(
        sum(durations(data).values()),
        list(data.tables["text"].values()),
        pretrained,
        units,
        epochs,
        is_telephone_speech(list(data.tables.get("wav.scp", {}).values())),
    )
    configs = suggested.configs()
    if _has_first_front_end(out_dir):
        del configs["fbank"], configs["specaug"]
    for name, config in configs.items():
        write_text(out_dir / f"{name}.yaml", _HEADING + yaml.safe_dump(config, sort_keys=False))
    defaults = (f': "${{{name}:={value}}}"\n' for name, value in suggested.variables().items())
    write_text(out_dir / "variables.conf", "".join(defaults))
    logger.info("%.1f minutes to train on, in %s units", suggested.seconds / 60, suggested.units)
    if not pretrained and suggested.units != "word" and suggested.hours < _LITTLE_HOURS:
        logger.warning(
            "that is little for an open vocabulary. Fine-tuning will do far better: "
            "give --pretrained, for English --pretrained facebook/wav2vec2-base-960h"
        )


def _has_first_front_end(out_dir: Path) -> bool:
    """A recipe begun with the first release's features keeps them, or its models would not fit."""
    path = out_dir / "specaug.yaml"
    return path.exists() and "type: utterance_level" in read_text(path)
