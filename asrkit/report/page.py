"""Self-contained HTML pages, about runs or a corpus. They have no script, and fetch nothing."""

import base64
import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from asrkit.errors import UserError
from asrkit.formats.training_log import VALIDATION
from asrkit.report import kept
from asrkit.report.clips import clips_of, find_data_dir
from asrkit.report.comparison import ScoredSet, as_csv, by_seed, comparison
from asrkit.report.runs import DecodedSet, Run
from asrkit.report.scores import SPACES_LEFT_OUT
from asrkit.report.settings import differences
from asrkit.scoring.score import Aligned

_COLOURS = ("#2563eb", "#ea580c", "#059669", "#9333ea", "#dc2626", "#0891b2", "#a16207", "#db2777")
_CURVES = {
    "Training loss": "main/loss",
    "Validation loss": f"{VALIDATION}loss",
    "Validation accuracy": f"{VALIDATION}acc",
}
_NO_TERMS = {"main/loss", "main/acc", "main/grad_norm"}
_CONFUSIONS, _SPEAKERS = 12, 30


@dataclass(frozen=True)
class _Row:
    """A run, as decoded in one way."""

    name: str
    variant: str
    colour: str
    sets: dict[str, DecodedSet]


def render(runs: Sequence[Run], worst: int, data_dirs: Sequence[Path], allow_commands: bool) -> str:
    """Return the page's HTML. Without `data_dirs`, audio is looked for in each run's recipe."""
    colours = {name: _COLOURS[index % len(_COLOURS)] for index, name in enumerate(_names(runs))}
    rows, clips, named = [], {}, dict(zip(colours, runs, strict=True))
    for (name, colour), run in zip(colours.items(), runs, strict=True):
        variants = dict.fromkeys(decoded.variant for decoded in run.sets)
        for variant in variants:
            sets = {decoded.name: decoded for decoded in run.sets if decoded.variant == variant}
            rows.append(_Row(name, variant if len(variants) > 1 else "", colour, sets))
        data = run.directory.absolute().parent.parent / "data"
        candidates = data_dirs or sorted([*data.glob("*"), *data.glob("kept/report*")])
        for decoded in run.sets:
            if directory := find_data_dir(candidates, decoded.name, decoded.aligned):
                clips[id(decoded)] = clips_of(directory, decoded.worst(worst), allow_commands)
    own_sets = [each for row in rows for each in row.sets.values() if not each.kept]
    kept_rows = [(row, each.kept) for row in rows for each in row.sets.values() if each.kept]
    return _template("page.html").render(
        colours=colours,
        rows=rows,
        set_names=list(dict.fromkeys(each.name for each in own_sets)),
        highest=max((s.summary["interval"][1] for s in own_sets), default=0) or 1,
        seeds=_over_seeds(runs),
        kept_rows=kept_rows,
        kept_header=kept.HEADER,
        kept_note=kept.AGAINST_LABELS * any(each.is_against_labels for _, each in kept_rows),
        footnote=SPACES_LEFT_OUT * any(s.leaves_out_spaces for run in runs for s in run.sets),
        differences=differences([run.settings for run in runs]),
        curves=_curves(_CURVES, named, colours),
        terms=_curves(_terms_of(runs), named, colours),
        clips_of=lambda decoded: clips.get(id(decoded), {}),
        limits={"utterances": worst, "confusions": _CONFUSIONS, "speakers": _SPEAKERS},
    )


def _over_seeds(runs: Sequence[Run]) -> tuple[list[str], list[list[str]], str] | None:
    """Return a table's header and rows and a CSV's data URL, if some runs are seeds of one."""
    scored: dict[Path, dict[str, ScoredSet]] = {}
    for run in runs:
        own = [each for each in run.sets if not each.kept]
        for each in own:
            way = f"_{each.variant}" * any(other.variant != each.variant for other in own)
            sets = scored.setdefault(Path(f"{run.directory.resolve()}{way}"), {})
            sets[each.name] = ScoredSet(each.unit, each.aligned, each.other_rate)
    names = sorted(set.intersection(*({*sets} for sets in scored.values()))) if scored else []
    gathered = by_seed({path: [sets[n] for n in names] for path, sets in scored.items()})
    if not names or len(gathered) == len(scored):
        return None
    control = next((path for path in gathered if "control" in path.name), next(iter(gathered)))
    try:
        header, rows = comparison(gathered, names, -1, control)
    except UserError:  # sets of one name, from different corpora
        return None
    listing = base64.b64encode(as_csv(gathered, names).encode()).decode()
    return header, rows, f"data:text/csv;base64,{listing}"


def render_review(data_dir: Path, aligned: Mapping[str, Aligned], total: int) -> str:
    """Return a page of these utterances, in this order, of the `total` that were recognised."""
    clips = clips_of(data_dir, aligned, allow_commands=True)  # which recognising them has run
    page = _template("review.html")
    return page.render(name=str(data_dir), aligned=aligned, total=total, clips=clips)


def _template(name: str) -> jinja2.Template:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    ).get_template(name)


def _names(runs: Sequence[Run]) -> list[str]:
    """Name runs by their directories, or by as much of their paths as tells them apart."""
    paths = [run.directory.resolve() for run in runs]
    if len({path.name for path in paths}) == len(paths):
        return [path.name for path in paths]
    return [os.path.relpath(path, os.path.commonpath(paths)) for path in paths]


def _terms_of(runs: Sequence[Run]) -> dict[str, str]:
    """List an objective's other logged terms, losses first, but for those that stay at 0."""
    records = (record for run in runs for record in run.records)
    keys = {key for record in records for key, value in record.items() if value}
    own = (key for key in keys - _NO_TERMS if key.startswith("main/"))
    return {
        key.removeprefix("main/"): key for key in sorted(own, key=lambda k: ("loss" not in k, k))
    }


def _curves(
    keys: Mapping[str, str], runs: Mapping[str, Run], colours: Mapping[str, str]
) -> dict[str, str]:
    """Return an SVG data URL for each measure that some run has."""
    pictures = {}
    for title, key in keys.items():
        figure = Figure(figsize=(3.9, 2.5), layout="constrained")
        axes = figure.subplots()
        for name, run in runs.items():
            if points := [(r["iteration"], r[key]) for r in run.records if r.get(key) is not None]:
                style = ".-" if len(points) < 20 else "-"
                axes.plot(*zip(*points, strict=True), style, color=colours[name])
        if not axes.lines:
            continue
        if "loss" in key and 0 < 5 * axes.dataLim.ymin < axes.dataLim.ymax:
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(1.5, 0.4)))
        axes.set_xlabel("updates", fontsize=9)
        axes.tick_params(which="both", labelsize=9)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
        pictures[title] = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return pictures
