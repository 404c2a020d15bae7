"""A table of experiments beside their control, with a paired bootstrap on one set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from asrkit.formats.spacing import leading_unit
from asrkit.report.scores import MEASURES, OTHER_UNIT, p_value
from asrkit.report.tables import table
from asrkit.scoring.conventions import in_conventions_of
from asrkit.scoring.score import Aligned, align_all, paired_bootstrap, read_decoded, totals

_Alignments = dict[str, Aligned]


@dataclass(frozen=True)
class ScoredSet:
    """A decoded set, aligned in the unit that leads and in the other."""

    unit: str
    leading: _Alignments
    other: _Alignments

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
        return cls(unit, leading, other)


def comparison_table(
    experiments: Mapping[Path, Sequence[ScoredSet]],
    set_names: Sequence[str],
    tested: int,
    control_path: Path,
    oracle_path: Path | None,
) -> str:
    """Tabulate experiments, each with its sets in order. `tested` is the bootstrap's set."""
    controls = experiments[control_path]
    control, units = controls[tested].leading, [each.unit for each in controls]
    oracle = experiments[oracle_path][tested].leading if oracle_path else None
    columns = [f"change on {set_names[tested]}", "difference, 95 %", "p"]
    if oracle:
        columns.insert(1, "of the gap")
    rows = [
        [
            path.name,
            *(f"{_rate(each.leading):.2f}" for each in sets),
            *([""] * len(columns) if sets is controls else _verdict(sets[tested], control, oracle)),
            *(f"{_rate(each.other):.2f}" for each in sets),
        ]
        for path, sets in experiments.items()
    ]
    named = [*zip(set_names, units, strict=True)]
    leading = (f"{name} {MEASURES[unit]} %" for name, unit in named)
    others = (f"{name} {MEASURES[OTHER_UNIT[unit]]} %" for name, unit in named)
    return table(["", *leading, *columns, *others], rows)


def _verdict(scored: ScoredSet, control: _Alignments, oracle: _Alignments | None) -> list[str]:
    rate, base = _rate(scored.leading), _rate(control)
    paired = paired_bootstrap(scored.leading, control)
    cells = ["tie" if paired["tie"] else f"{rate / base - 1:+.1%}" if base else ""]
    if oracle:
        gap = base - _rate(oracle)
        cells.append(f"{(base - rate) / gap:.0%}" if gap > 0 else "")
    return [*cells, "{:+.2f} to {:+.2f}".format(*paired["interval"]), p_value(paired["p"])]


def _rate(aligned: _Alignments) -> float:
    return totals(aligned.values())["error_rate"] or 0.0
