"""Draw the test CERs of RESULTS.md against the minutes transcribed: local/plot.py PICTURE"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

RESULTS = Path(__file__).parents[1] / "RESULTS.md"


def read_rows(page: Path) -> list[dict[str, str]]:
    """Return the rows of the page's first table."""
    table = next(part for part in page.read_text("utf-8").split("\n\n") if part.startswith("|"))
    header, _, *rows = (
        [cell.strip(" *") for cell in line.split("|")] for line in table.splitlines()
    )
    return [dict(zip(header, row, strict=True)) for row in rows]


def main(picture: str) -> None:
    rows, figure = read_rows(RESULTS), Figure(figsize=(6, 3.2), layout="constrained")
    axes = figure.subplots()
    for model, label in (("seed", "transcripts alone"), ("student 2", "with untranscribed speech")):
        points = [(float(r["minutes"]), float(r["test CER"])) for r in rows if r["model"] == model]
        axes.plot(*zip(*points, strict=True), marker="o", label=label)
        for point in points:
            axes.annotate(
                f"{point[1]:.1f}", point, (-8, -8), textcoords="offset points", ha="right"
            )
    axes.set(xscale="log", xlabel="minutes transcribed", ylabel="character error rate, %")
    axes.set(xlim=(7, 280), ylim=(0, None))
    axes.set_xticks(ticks := [10, 20, 50, 100, 200], map(str, ticks))
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
