"""A table of experiments beside their control, with a paired bootstrap on one set."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

from asrkit.formats.editor_files import as_cell
from asrkit.formats.spacing import leading_unit
from asrkit.report.scores import MEASURES, OTHER_UNIT, p_value
from asrkit.scoring.conventions import in_conventions_of
from asrkit.scoring.score import Aligned, align_all, bootstrap_over_seeds, read_decoded, totals

_SEED = re.compile(r"_seed(\d+)(?=_|$)")


@dataclass(frozen=True)
class ScoredSet:
    """A decoded set, aligned in the unit that leads, and its error rate in the other."""

    unit: str
    leading: dict[str, Aligned]
    other_rate: float

    @classmethod
    def read(cls, directory: Path) -> "ScoredSet":
        """Score a decode directory afresh, so that sets are alike whenever they were decoded."""
        references, hypotheses, normalize = read_decoded(directory)
        hypotheses = in_conventions_of(references, hypotheses, normalize.locale, directory)
        unit = leading_unit(references.values())
        leading, other = (
            align_all(references, hypotheses, each, language=normalize.language)
            for each in (unit, OTHER_UNIT[unit])
        )
        return cls(unit, leading, _rate(other))

    @property
    def rate(self) -> float:
        return _rate(self.leading)


Seeds = Mapping[str, Sequence[ScoredSet]]  # an experiment's sets, in order, for each of its seeds


def without_seed(experiment: Path) -> tuple[Path, str]:
    """Split exp/NAME_seed2, as `run.sh --seeds` calls it, into exp/NAME and 2."""
    seed = _SEED.search(experiment.name)
    return experiment.parent / _SEED.sub("", experiment.name, 1), seed[1] if seed else ""


def by_seed(experiments: Mapping[Path, Sequence[ScoredSet]]) -> dict[Path, Seeds]:
    """Gather each experiment's seeds under its first. One with no seed in its name stays alone."""
    gathered: dict[Path, dict[str, Sequence[ScoredSet]]] = {}
    for path, sets in experiments.items():
        first = next((each for each in gathered if are_seeds_of_one(each, path)), path)
        gathered.setdefault(first, {})[without_seed(path)[1]] = sets
    return dict(gathered)


def are_seeds_of_one(one: Path, other: Path) -> bool:
    (name, seed), (other_name, other_seed) = without_seed(one), without_seed(other)
    return name == other_name and bool(seed) == bool(other_seed)


def comparison(
    experiments: Mapping[Path, Seeds],
    set_names: Sequence[str],
    tested: int,
    control_path: Path,
    oracle_path: Path | None = None,
) -> tuple[list[str], list[list[str]]]:
    """Return a table's header and rows. `tested` is the bootstrap's set."""

    def named(path: Path) -> Seeds:
        return next(seeds for each, seeds in experiments.items() if are_seeds_of_one(each, path))

    control, oracle = named(control_path), named(oracle_path) if oracle_path else None
    columns = [f"change on {set_names[tested]}", *["of the gap"] * bool(oracle)]
    columns += ["difference, 95 %", "p"]
    rows, has_seeds = [], any(len(seeds) > 1 for seeds in experiments.values())
    for path, seeds in experiments.items():
        sets = [*zip(*seeds.values(), strict=True)]
        verdict = (
            [""] * len(columns) if seeds is control else _verdict(seeds, control, oracle, tested)
        )
        rows.append(
            [
                (without_seed(path)[0] if len(seeds) > 1 else path).name,
                *[str(len(seeds))] * has_seeds,
                *(_mean_and_spread([each.rate for each in own]) for own in sets),
                *verdict,
                *(_mean_and_spread([each.other_rate for each in own]) for own in sets),
            ]
        )
    units = [*zip(set_names, (each.unit for each in next(iter(control.values()))), strict=True)]
    leading = (f"{name} {MEASURES[unit]} %" for name, unit in units)
    others = (f"{name} {MEASURES[OTHER_UNIT[unit]]} %" for name, unit in units)
    return ["", *["seeds"] * has_seeds, *leading, *columns, *others], rows


def as_csv(experiments: Mapping[Path, Seeds], set_names: Sequence[str]) -> str:
    """A row for each experiment, seed and set."""
    rows = csv.writer(file := io.StringIO())
    rows.writerow(["experiment", "seed", "set", "WER", "CER"])
    for path, seeds in experiments.items():
        for seed, sets in seeds.items():
            for name, each in zip(set_names, sets, strict=True):
                rates = {each.unit: each.rate, OTHER_UNIT[each.unit]: each.other_rate}
                texts = map(as_cell, (without_seed(path)[0].name, seed, name))
                rows.writerow([*texts, f"{rates['word']:.4f}", f"{rates['char']:.4f}"])
    return file.getvalue()


def _verdict(seeds: Seeds, control: Seeds, oracle: Seeds | None, tested: int) -> list[str]:
    def mean(of: Seeds) -> float:
        return fmean(sets[tested].rate for sets in of.values())

    rate, base = mean(seeds), mean(control)
    sides = (
        {seed: sets[tested].leading for seed, sets in each.items()} for each in (seeds, control)
    )
    paired = bootstrap_over_seeds(*sides)
    cells = ["tie" if paired["tie"] else f"{rate / base - 1:+.1%}" if base else ""]
    if oracle:
        gap = base - mean(oracle)
        cells.append(f"{(base - rate) / gap:.0%}" if gap > 0 else "")
    return [*cells, "{:+.2f} to {:+.2f}".format(*paired["interval"]), p_value(paired["p"])]


def _mean_and_spread(rates: Sequence[float]) -> str:
    return f"{fmean(rates):.2f}" + (f" ± {stdev(rates):.2f}" if rates[1:] else "")


def _rate(aligned: Mapping[str, Aligned]) -> float:
    return totals(aligned.values())["error_rate"] or 0.0
