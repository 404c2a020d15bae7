"""Experiments beside their control, in one table."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from asrkit.config import option, positional
from asrkit.errors import UserError, some
from asrkit.formats.decode_dirs import name_stale_scores, scored_in, split_name
from asrkit.report.tables import table
from asrkit.scoring.score import Aligned, align_decoded, paired_bootstrap, totals
from asrkit.stored.scores import read_scores

logger = logging.getLogger(__name__)
_USUAL_SETS = ("dev", "test")


@dataclass(frozen=True)
class ComparisonOptions:
    """Arguments"""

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


def comparison_table(options: ComparisonOptions) -> str:
    if all(map(_is_experiment, options.directories)):
        options = _with_decode_dirs(options)
    if options.tested and options.tested not in options.sets:
        raise UserError(f"--tested {options.tested} is not one of --sets")
    name_stale_scores(options.directories)
    experiments = _read_experiments(options)
    tested = options.sets.index(options.tested) if options.tested else -1
    control = experiments[
        options.control.resolve() if options.control else next(iter(experiments))
    ][tested]
    base, gap = _rate(control), 0.0
    if options.oracle:
        gap = base - _rate(experiments[options.oracle.resolve()][tested])
    change = f"change on {options.sets[tested]}"
    columns = [change, *(["of the gap"] if options.oracle else []), "difference, 95 %", "p"]
    rows = []
    for path, sets in experiments.items():
        verdict = dict.fromkeys(columns, "")
        if sets[tested] is not control:
            rate, paired = _rate(sets[tested]), paired_bootstrap(sets[tested], control)
            verdict = {
                change: f"{rate / base - 1:+.1%}" if base else "",
                "of the gap": f"{(base - rate) / gap:.0%}" if gap > 0 else "",
                "difference, 95 %": "{:+.2f} to {:+.2f}".format(*paired["interval"]),
                "p": f"{paired['p']:.3f}",
            }
        rates = [f"{_rate(aligned):.2f}" for aligned in sets]
        rows.append([path.name, *rates, *(verdict[column] for column in columns)])
    return table(["", *(f"{name} WER %" for name in options.sets), *columns], rows)


def _is_experiment(directory: Path) -> bool:
    return (directory / "results").is_dir() or any(directory.glob("decode_*"))


def _with_decode_dirs(options: ComparisonOptions) -> ComparisonOptions:
    """Of several ways in which an experiment was decoded, take the best on the first set."""
    named = (*options.directories, *filter(None, (options.control, options.oracle)))
    decoded = {path.resolve(): _by_way_and_set(path) for path in named}
    shared = set.intersection(
        *({s for sets in ways.values() for s in sets} for ways in decoded.values())
    )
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
        best = min((read_scores(ways[w][sets[0]])["word"]["errors"], w) for w in whole)[1]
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


def _read_experiments(options: ComparisonOptions) -> dict[Path, list[dict[str, Aligned]]]:
    experiments: dict[Path, list[dict[str, Aligned]]] = {}
    for directory in options.directories:
        experiments.setdefault(directory.resolve().parent, []).append(align_decoded(directory))
    named = (path.resolve() for path in (options.control, options.oracle) if path)
    for path in (*experiments, *named):
        if (found := len(experiments.get(path, []))) != len(options.sets):
            cause = f"{found} of its decode directories are given, for {len(options.sets)} sets"
            raise UserError(cause, where=path)
    return experiments


def _rate(aligned: dict[str, Aligned]) -> float:
    return totals(aligned.values())["error_rate"] or 0.0
