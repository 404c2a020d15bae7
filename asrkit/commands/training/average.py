"""Average the weights of snapshots. This is average_checkpoints.py."""

import logging
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from asrkit.commands.outputs import Outputs, one_file
from asrkit.commands.steps import Step, training_source
from asrkit.config import Settings, option
from asrkit.errors import UserError, some
from asrkit.formats.training_log import VALIDATION_OF, best_first, read_log, snapshot_name
from asrkit.provenance.ledger import Ledger
from asrkit.weights.average import average_weights
from asrkit.weights.files import save

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    snapshots: tuple[Path, ...] = option(help="The snapshots to choose from, or their directory.")
    out: Path = option(help="The file that gets the mean weights.")
    num: int = option(10, "How many snapshots to average.", at_least=1)
    log: Path | None = option(None, "Average the best snapshots by this log, not the last.")
    metric: Literal["acc", "loss", "cer_ctc", "perplexity"] | None = option(
        None, "The validation measure that ranks the snapshots; by default acc, or loss for an LM."
    )
    max_epoch: int | None = option(None, "With --log: leave out later epochs.", at_least=1)
    part: Literal["model", "teacher"] = option(
        "model", "Which network of the snapshots to average."
    )
    backend: Literal["pytorch"] = option("pytorch", "Accepted because ESPnet1's recipes pass it.")

    def __post_init__(self) -> None:
        if self.max_epoch and not self.log:
            raise UserError("--max-epoch needs --log", cure="Or list only the earlier snapshots.")


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {"out": one_file}


def step(settings: Settings, ledger: Ledger) -> Step:
    options = settings.get(Arguments)
    directories = {path if path.is_dir() else path.parent for path in options.snapshots}
    return Step([training_source("snapshots", d) for d in directories])


def run(settings: Settings) -> None:
    options = settings.get(Arguments)
    if len(options.snapshots) == 1 and (directory := options.snapshots[0]).is_dir():
        options = replace(options, snapshots=_snapshots_in(directory, every=bool(options.log)))
    if missing := [path for path in options.snapshots if not path.is_file()]:
        raise UserError(f"there is no snapshot {some(missing)}")
    chosen = _best(options, options.log) if options.log else _last(options)
    if not chosen:
        raise UserError(f"no snapshot has a validated {options.part} to average")
    if len(chosen) < options.num:
        logger.warning("there are only %d snapshots to average, not %d", len(chosen), options.num)
    save(options.out, average_weights(chosen, options.part))
    logger.info("%s: the mean of %s", options.out, some((path.name for path in chosen), 20))


def _snapshots_in(directory: Path, every: bool) -> tuple[Path, ...]:
    """List all snapshots, or the epochs' and the final one: max-updates can end within an epoch."""
    epochs = sorted(directory.glob("snapshot.ep.*"))
    if every or not epochs:
        return tuple(sorted(directory.glob("snapshot.*")))
    records = read_log(log) if (log := directory / "log").exists() else []
    final = [record["snapshot"] for record in records if "snapshot" in record][-1:]
    return (*epochs, *(directory / name for name in final if name.startswith("snapshot.iter.")))


def _best(options: Arguments, log: Path) -> list[Path]:
    given = {path.name: path for path in options.snapshots}
    series = tuple({_series(path) for path in options.snapshots})
    records, start = read_log(log), VALIDATION_OF[options.part]
    is_lm = any(f"{start}loss_lm" in record for record in records)
    metric = (options.metric or ("loss" if is_lm else "acc")).replace("perplexity", "loss")
    records = [r for r in records if r.get("epoch", 0) <= (options.max_epoch or math.inf)]
    names = map(snapshot_name, best_first(records, start + metric))
    best = [name for name in dict.fromkeys(names) if name.startswith(series)][: options.num]
    if gone := [name for name in best if name not in given]:
        raise _not_there(gone, options)
    return [given[name] for name in best]


def _last(options: Arguments) -> list[Path]:
    last = _newest_first(options.snapshots)[: options.num]
    epochs = {_number(path) for path in last if re.fullmatch(r"snapshot\.ep\.\d+", path.name)}
    if epochs and (gone := {*range(min(epochs), max(epochs))} - epochs):
        raise _not_there([f"snapshot.ep.{number}" for number in sorted(gone)], options)
    return last


def _newest_first(paths: Sequence[Path]) -> list[Path]:
    """Sort snapshots by their numbers or their log if possible, since copying resets times."""
    if len({_series(path) for path in paths}) <= 1 and all(p.name[-1].isdigit() for p in paths):
        by_number = {_number(path): path for path in paths}
        return [by_number[number] for number in sorted(by_number, reverse=True)]
    with suppress(UserError, ValueError):  # there is no log, or it does not name them all
        log = paths[0].with_name("log")
        saved = [log.with_name(r["snapshot"]) for r in read_log(log) if "snapshot" in r]
        return sorted(paths, key=saved.index, reverse=True)
    return sorted(paths, key=lambda path: -path.stat().st_mtime)


def _not_there(names: list[str], options: Arguments) -> UserError:
    return UserError(
        f"averaging {options.num} needs {some(names)}, which were pruned or not given",
        cure="Average fewer, or train with a larger --n-average.",
    )


def _series(path: Path) -> str:
    return re.sub(r"\d+$", "", path.name)


def _number(path: Path) -> int:
    return int(path.name.removeprefix(_series(path)))
