"""Average the weights of snapshots. This is average_checkpoints.py."""

import logging
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from asrkit.config import Settings, option
from asrkit.errors import UserError, some
from asrkit.formats.training_log import VALIDATION_OF, best_first, read_log, snapshot_name
from asrkit.weights.average import average_weights
from asrkit.weights.files import save

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    snapshots: tuple[Path, ...] = option(help="The snapshots to choose from.")
    out: Path = option(help="The file to write.")
    num: int = option(10, "How many to average.", at_least=1)
    log: Path | None = option(None, "Take the best in this log; without it, the last.")
    metric: Literal["acc", "loss", "cer_ctc", "perplexity"] | None = option(
        None, "The validation measure that ranks them; acc if not given, or loss for an LM."
    )
    max_epoch: int | None = option(None, "With --log: leave out later epochs.", at_least=1)
    part: Literal["model", "teacher"] = option("model", "Which of the snapshots' networks.")
    backend: Literal["pytorch"] = option("pytorch", "Accepted because ESPnet1's recipes pass it.")

    def __post_init__(self) -> None:
        if self.max_epoch and not self.log:
            raise UserError("--max-epoch needs --log", cure="Or list only the earlier snapshots.")


OPTIONS = (Arguments,)


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    if missing := [path for path in arguments.snapshots if not path.is_file()]:
        raise UserError(f"there is no snapshot {some(missing)}")
    chosen = _best(arguments, arguments.log) if arguments.log else _last(arguments)
    if not chosen:
        raise UserError(f"no snapshot has a validated {arguments.part} to average")
    if len(chosen) < arguments.num:
        logger.warning("there are only %d snapshots to average, not %d", len(chosen), arguments.num)
    save(arguments.out, average_weights(chosen, arguments.part))
    logger.info("%s: the mean of %s", arguments.out, some((path.name for path in chosen), 20))


def _best(arguments: Arguments, log: Path) -> list[Path]:
    given = {path.name: path for path in arguments.snapshots}
    series = tuple({_series(path) for path in arguments.snapshots})
    records, start = read_log(log), VALIDATION_OF[arguments.part]
    is_lm = any(f"{start}loss_lm" in record for record in records)
    metric = (arguments.metric or ("loss" if is_lm else "acc")).replace("perplexity", "loss")
    records = [r for r in records if r.get("epoch", 0) <= (arguments.max_epoch or math.inf)]
    names = map(snapshot_name, best_first(records, start + metric))
    best = [name for name in dict.fromkeys(names) if name.startswith(series)][: arguments.num]
    if gone := [name for name in best if name not in given]:
        raise _not_there(gone, arguments)
    return [given[name] for name in best]


def _last(arguments: Arguments) -> list[Path]:
    last = _newest_first(arguments.snapshots)[: arguments.num]
    epochs = {_number(path) for path in last if re.fullmatch(r"snapshot\.ep\.\d+", path.name)}
    if epochs and (gone := {*range(min(epochs), max(epochs))} - epochs):
        raise _not_there([f"snapshot.ep.{number}" for number in sorted(gone)], arguments)
    return last


def _newest_first(paths: Sequence[Path]) -> list[Path]:
    """By their numbers or by the log beside them, if possible, since copying resets times."""
    if len({_series(path) for path in paths}) <= 1 and all(p.name[-1].isdigit() for p in paths):
        by_number = {_number(path): path for path in paths}
        return [by_number[number] for number in sorted(by_number, reverse=True)]
    with suppress(UserError, ValueError):  # there is no log, or it does not name them all
        log = paths[0].with_name("log")
        saved = [log.with_name(r["snapshot"]) for r in read_log(log) if "snapshot" in r]
        return sorted(paths, key=saved.index, reverse=True)
    return sorted(paths, key=lambda path: -path.stat().st_mtime)


def _not_there(names: list[str], arguments: Arguments) -> UserError:
    return UserError(
        f"averaging {arguments.num} needs {some(names)}, which were pruned or not given",
        cure="Average fewer, or train with a larger --n-average.",
    )


def _series(path: Path) -> str:
    return re.sub(r"\d+$", "", path.name)


def _number(path: Path) -> int:
    return int(path.name.removeprefix(_series(path)))
