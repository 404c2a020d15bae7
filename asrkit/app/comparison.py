"""Experiments beside their control, in one table."""

from dataclasses import dataclass
from pathlib import Path

from asrkit.config import option, positional
from asrkit.errors import UserError
from asrkit.formats.decode_dirs import name_stale_scores
from asrkit.formats.tables import read_transcripts
from asrkit.report.tables import table
from asrkit.scoring.score import Aligned, align_all, paired_bootstrap, totals


@dataclass(frozen=True)
class ComparisonOptions:
    """Arguments"""

    decode_dirs: tuple[Path, ...] = positional("For each experiment, one for each set, in order.")
    sets: tuple[str, ...] = option(("dev", "test"), "The sets' names, with commas between.")
    tested: str | None = option(None, "The set of the bootstrap; the last if not given.")
    control: Path = option(help="The experiment that the others are compared with.")
    oracle: Path | None = option(None, "The experiment that shows how much there is to gain.")

    def __post_init__(self) -> None:
        if self.tested and self.tested not in self.sets:
            raise UserError(f"--tested {self.tested} is not one of --sets")


def comparison_table(options: ComparisonOptions) -> str:
    name_stale_scores(options.decode_dirs)
    experiments = _read_experiments(options)
    tested = options.sets.index(options.tested) if options.tested else -1
    control = experiments[options.control.resolve()][tested]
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


def _read_experiments(options: ComparisonOptions) -> dict[Path, list[dict[str, Aligned]]]:
    experiments: dict[Path, list[dict[str, Aligned]]] = {}
    for directory in options.decode_dirs:
        ref, hyp = (read_transcripts(directory / name) for name in ("ref.txt", "hyp.txt"))
        experiments.setdefault(directory.resolve().parent, []).append(align_all(ref, hyp))
    named = (path.resolve() for path in (options.control, options.oracle) if path)
    for path in (*experiments, *named):
        if (found := len(experiments.get(path, []))) != len(options.sets):
            cause = f"{found} of its decode directories are given, for {len(options.sets)} sets"
            raise UserError(cause, where=path)
    return experiments


def _rate(aligned: dict[str, Aligned]) -> float:
    return totals(aligned.values())["error_rate"] or 0.0
