"""Scores as text."""

from collections.abc import Mapping
from typing import Any

from asrkit.report.tables import display_width, padded, table
from asrkit.scoring.score import Aligned

Summary = Mapping[str, Any]


def headline(summary: Summary, name: str) -> str:
    low, high = summary["interval"]
    return (
        f"{name} {summary['error_rate']:.2f} % (95 % interval {low:.2f} to {high:.2f}): "
        f"{summary['errors']} errors in {summary['words']}, of which {summary['substitutions']} "
        f"substitutions, {summary['deletions']} deletions and {summary['insertions']} insertions\n"
    )


def speaker_table(summary: Summary) -> str:
    keys = ("sentences", "words", "substitutions", "deletions", "insertions")
    rows = [
        [name, *(row[key] for key in keys), f"{row['error_rate']:.1f}" if row["words"] else "-"]
        for name, row in (*summary["speakers"].items(), ("(all)", summary))
    ]
    return table(["speaker", "sentences", "units", "sub", "del", "ins", "error %"], rows)


def alignment(name: str, aligned: Aligned) -> str:
    lines = ["ref:", "hyp:", "    "]
    for step, said, heard in aligned.columns():
        column = said or "*", heard or "*"
        width = max(map(display_width, column))
        for index, cell in enumerate((*column, step.strip("C"))):
            lines[index] += " " + padded(cell, width)
    return "".join(f"{line.rstrip()}\n" for line in (name, *lines) if line.strip())


def full_report(summary: Summary, name: str, aligned: Mapping[str, Aligned]) -> str:
    alignments = (alignment(utterance, each) for utterance, each in aligned.items())
    return "\n".join(
        [headline(summary, name) + _comparison(summary), speaker_table(summary), *alignments]
    )


def _comparison(summary: Summary) -> str:
    if not (paired := summary.get("paired")):
        return ""
    low, high = paired["interval"]
    return (
        f"{paired['difference']:+.2f} points against the baseline (95 % interval {low:+.2f} to "
        f"{high:+.2f}); no better on {paired['p']:.1%} of the resampled sets\n"
    )
