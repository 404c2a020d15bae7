"""Set experiments beside their control in one table, with a paired bootstrap on one set.

The WER is compared, or for an unspaced script the CER; the other rate comes last. The gap is that
from the control to the oracle. p is the share of resampled sets on which the experiment is no
better than the control, but never less than the number of utterances that differ can support.

Experiments whose names differ only in _seedN are one row, with their mean and standard deviation.
The bootstrap then draws the seeds too.
"""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from asrkit.commands.outputs import Outputs, one_file
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError, some
from asrkit.files import write_text
from asrkit.formats.decode_dirs import (
    KEPT_SET,
    leading_errors,
    name_stale_scores,
    scored_in,
    split_name,
)
from asrkit.report.comparison import ScoredSet, as_csv, by_seed, comparison
from asrkit.report.tables import table

logger = logging.getLogger(__name__)
_USUAL_SETS = ("dev", "test")


@dataclass(frozen=True)
class Arguments:
    directories: tuple[Path, ...] = positional(
        "Experiments; or for each experiment a decode directory for each set, in order."
    )
    sets: tuple[str, ...] = option(
        _USUAL_SETS,
        "The sets' names, with commas between; for experiments, else all that they share.",
    )
    tested: str | None = option(None, "The set of the paired bootstrap; the last if not given.")
    control: Path | None = option(
        None, "The experiment that the others are compared with; else the first."
    )
    oracle: Path | None = option(None, "The experiment that shows how much there is to gain.")
    csv: Path | None = option(None, "A file that gets each experiment's rates, by seed and set.")


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {"csv": one_file}


def run(settings: Settings) -> None:
    options = settings.get(Arguments)
    if all(map(_is_experiment, options.directories)):
        options = _with_decode_dirs(options)
    if options.tested and options.tested not in options.sets:
        raise UserError(f"--tested {options.tested} is not one of --sets")
    name_stale_scores(options.directories)
    experiments = _read_experiments(options)
    tested = options.sets.index(options.tested) if options.tested else -1
    control = options.control.resolve() if options.control else next(iter(experiments))
    oracle = options.oracle.resolve() if options.oracle else None
    gathered = by_seed(experiments)
    print(table(*comparison(gathered, options.sets, tested, control, oracle)), end="")
    if options.csv:
        write_text(options.csv, as_csv(gathered, options.sets))


def _is_experiment(directory: Path) -> bool:
    return (directory / "results").is_dir() or any(directory.glob("decode_*"))


def _with_decode_dirs(options: Arguments) -> Arguments:
    """Of several ways in which an experiment was decoded, take the best on the first set."""
    named = (*options.directories, *filter(None, (options.control, options.oracle)))
    decoded = {path.resolve(): _by_way_and_set(path) for path in named}
    shared = set.intersection(
        *({s for sets in ways.values() for s in sets} for ways in decoded.values())
    )
    shared = {name for name in shared if not name.startswith(KEPT_SET)}
    is_unusual = options.sets == _USUAL_SETS and not shared.issuperset(_USUAL_SETS)
    if not (sets := tuple(sorted(shared)) if is_unusual else options.sets):
        raise UserError("these experiments have no scored set in common", cure="Stage 5 scores.")
    tested, chosen = options.tested or sets[-1], []
    for experiment, ways in decoded.items():
        whole = [way for way, scored in ways.items() if scored.keys() >= {*sets}]
        if not whole:
            raise UserError(f"{some(sets)} were not all decoded in one way", where=experiment)
        if len(whole) > 1 and sets[0] == tested:
            cause = (
                f"{tested} was decoded in {len(whole)} ways, and cannot itself choose among them"
            )
            raise UserError(cause, where=experiment, cure="Give the decode directories.")
        best = min((leading_errors(ways[w][sets[0]]), w) for w in whole)[1]
        if len(whole) > 1:
            logger.info("%s: taking %s, its best on %s", experiment.name, best, sets[0])
        chosen += [ways[best][name] for name in sets]
    return replace(options, directories=tuple(chosen), sets=sets)


def _by_way_and_set(experiment: Path) -> dict[str, dict[str, Path]]:
    ways: dict[str, dict[str, Path]] = {}
    for directory in scored_in(experiment):
        name, way = split_name(directory)
        ways.setdefault(way, {})[name] = directory
    if not ways:
        raise UserError("no set has been scored here", where=experiment, cure="Stage 5 does that.")
    return ways


def _read_experiments(options: Arguments) -> dict[Path, list[ScoredSet]]:
    experiments: dict[Path, list[ScoredSet]] = {}
    for directory in options.directories:
        experiments.setdefault(directory.resolve().parent, []).append(ScoredSet.read(directory))
    named = (path.resolve() for path in (options.control, options.oracle) if path)
    for path in (*experiments, *named):
        if (found := len(experiments.get(path, []))) != len(options.sets):
            cause = f"{found} of its decode directories are given, for {len(options.sets)} sets"
            raise UserError(cause, where=path)
    return experiments
