"""Write configs that suit a training set: train or fine_tune, specaug, lm and so on.

variables.conf gets the choices that belong to run.sh.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import yaml

from asrkit.audio.bandwidth import is_telephone_speech
from asrkit.audio.survey import durations
from asrkit.commands.outputs import Outputs
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError
from asrkit.files import write_together
from asrkit.formats.datadir import CONFIDENCES
from asrkit.formats.inspection import read_data_tables
from asrkit.provenance.guard import Output, Unforeseen
from asrkit.recipes.budget import duration
from asrkit.recipes.suggestions import Suggestions

logger = logging.getLogger(__name__)
_LITTLE_HOURS = 10
_HEADING = "# Suggested for this data, and written anew by each run. Edit a copy in conf/.\n"


@dataclass(frozen=True)
class Arguments:
    data_dir: Path = positional("The training set's data directory.")
    out_dir: Path = positional("The directory that gets the configs.")


@dataclass(frozen=True)
class Decided:
    """What is already decided"""

    pretrained: bool = option(False, "Suggest for fine-tuning, not for training from scratch.")
    pretrained_model: str | None = option(
        None, "The model to fine-tune, as a folder or a name on the hub. The settings then suit it."
    )
    units: Literal["char", "word", "bpe", "unigram"] | None = option(
        None, "The token units, if they are already decided."
    )
    epochs: int | None = option(None, "The number of epochs, if it is already decided.", at_least=1)
    language: str | None = option(None, "The speech's language, for Whisper.")
    keep: bool = option(False, "Other speech is to be kept, so hold Whisper nearer the original.")
    streaming: bool = option(False, "Suggest a small model for live speech, from scratch.")

    def __post_init__(self) -> None:
        if self.streaming and (self.pretrained or self.pretrained_model):
            cause = "a pretrained model cannot stream"
            raise UserError(
                cause, cure="A recipe's --distil true teaches its labels to one that can."
            )


@dataclass(frozen=True)
class Fitting:
    """Fitting --pretrained-model to the machine"""

    memory: float | None = option(
        None,
        "The GB that fine-tuning may take, of the GPU if it has one. If not given, four fifths of "
        "the machine's, or its container's limit.",
        at_least=0.1,
    )
    gpu: bool = option(False, "Training will be on a GPU.")
    here: bool = option(True, "Training will be on this machine, and not on a cluster.")
    unlabeled_dir: Path | None = option(
        None, "A study's untranscribed speech. Its runs get room for a teacher, and pass over it."
    )
    dev_dir: Path | None = option(None, "The dev set. With it, the run's time is estimated.")
    scored_dirs: tuple[Path, ...] = option((), "The sets that are decoded, for that estimate.")


def _configs(directory: Path, settings: Settings) -> list[Output]:
    """Which configs are written is known only once the data is read."""
    return [Unforeseen(directory)]


OPTIONS = (Arguments, Decided, Fitting)
OUTPUTS: Outputs = {"out_dir": _configs}


def run(settings: Settings) -> None:
    arguments, decided = settings.get(Arguments), settings.get(Decided)
    fitting = settings.get(Fitting)
    data_dir, out_dir = arguments.data_dir, arguments.out_dir
    data = read_data_tables(data_dir)
    if "text" not in data.tables:
        cure = "Give transcribed speech as --data, and this as --unlabeled."
        raise UserError("has no transcripts to learn from", where=data_dir, cure=cure)
    seconds = durations(data).values()
    suggested = Suggestions(
        sum(seconds),
        list(data.tables["text"].values()),
        decided.pretrained,
        decided.units,
        decided.epochs,
        is_telephone_speech(list(data.tables.get("wav.scp", {}).values())),
        language=decided.language,
        keeps_speech=decided.keep,
        streams=decided.streaming,
        unlabeled_seconds=sum(_lengths(fitting.unlabeled_dir)) if fitting.unlabeled_dir else 0,
        is_model_labelled=(data_dir / CONFIDENCES).exists(),
    )
    if name := decided.pretrained_model:
        from asrkit.commands.recipes.familiarity import is_new_language  # these import torch
        from asrkit.commands.recipes.sizing import for_model, machine_for
        from asrkit.families.registry import hub_family

        machine = machine_for(fitting.memory, fitting.gpu, fitting.here)
        if hub_family(name).has_decoder and "wav.scp" in data.tables:
            is_new = is_new_language(name, decided.language, data, out_dir / "original.txt")
            suggested = replace(suggested, is_new_language=is_new)
        suggested = for_model(suggested, name, machine, max(seconds), bool(fitting.unlabeled_dir))
    texts = {
        f"{name}.yaml": _HEADING + yaml.safe_dump(config, sort_keys=False)
        for name, config in suggested.configs().items()
    }
    choices = suggested.variables().items()
    texts["variables.conf"] = "".join(f"{name}={value}\n" for name, value in choices)
    write_together({out_dir / name: text.encode() for name, text in texts.items()})
    has_own_units = suggested.has_decoder or suggested.keeps_subwords
    units = "the model's own" if has_own_units else suggested.units
    logger.info("%.1f minutes to train on, in %s units", suggested.seconds / 60, units)
    if suggested.is_new_language:
        logger.info("The model does not know this language, so it gets a CTC branch over letters")
    if suggested.plan and fitting.dev_dir:
        _say_what_it_takes(suggested, fitting.dev_dir, fitting.scored_dirs)
    is_small_on_purpose = suggested.pretrained or suggested.streams
    if not is_small_on_purpose and suggested.units != "word" and suggested.hours < _LITTLE_HOURS:
        logger.warning(
            "that is little for an open vocabulary. Fine-tuning will do far better: "
            "give --pretrained, such as --pretrained openai/whisper-base"
        )


def _say_what_it_takes(suggested: Suggestions, dev_dir: Path, scored_dirs: Sequence[Path]) -> None:
    assert suggested.plan
    logger.info("Fine-tuning takes %s", suggested.plan)
    if suggested.plan.machine.operations_a_second:
        dev, *scored = (_lengths(directory) for directory in (dev_dir, *scored_dirs))
        logger.info(
            "On %s, expect about %s of training and %s of decoding",
            suggested.plan.machine.processors,
            duration(suggested.seconds_to_train(dev)),
            duration(sum(map(suggested.seconds_to_decode, scored))),
        )


def _lengths(directory: Path) -> list[float]:
    """A set that is missing is named by the stage that needs it."""
    is_there = (directory / "wav.scp").exists()
    return list(durations(read_data_tables(directory)).values()) if is_there else []
