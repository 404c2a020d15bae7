"""Scores as text."""

from collections.abc import Mapping
from typing import Any

from asrkit.report.tables import display_width, padded, table
from asrkit.scoring.score import Aligned

Summary = Mapping[str, Any]
MEASURES = {"word": "WER", "char": "CER"}
OTHER_UNIT = {"word": "char", "char": "word"}
SPACES_LEFT_OUT = (
    "This CER was stored without the spaces between words, and cannot be compared with one that "
    "counts them. `asrkit score --unit char` and `asrkit compare` count them."
)
_HEADERS = {  # by the unit that leads, whose rate the interval follows
    "word": ("set", "words", "sub", "del", "ins", "CER %", "WER %", "95 % interval"),
    "char": ("set", "characters", "sub", "del", "ins", "CER %", "95 % interval", "WER %"),
}


def leaves_out_spaces(scores: Summary) -> bool:
    """Whether a set in a spaced script has a CER of the kind that version 1 stored."""
    return scores["unit"] == "word" and not scores["char"]["spaces"]


def p_value(p: float) -> str:
    return f"{p:.3f}" if p >= 0.001 else "<0.001"


def headline(summary: Summary, name: str) -> str:
    low, high = summary["interval"]
    return (
        f"{name} {summary['error_rate']:.2f} % (95 % interval {low:.2f} to {high:.2f}): "
        f"{summary['errors']} errors in {summary['words']}, of which {summary['substitutions']} "
        f"substitutions, {summary['deletions']} deletions and {summary['insertions']} insertions\n"
    )


def results_table(scores: Mapping[str, Summary]) -> str:
    """Tabulate some sets' scores by name, with a table for each unit that leads."""
    parts = [
        table(header, rows)
        for unit, header in _HEADERS.items()
        if (rows := [[name, *_row(each)] for name, each in scores.items() if each["unit"] == unit])
    ]
    if any(map(leaves_out_spaces, scores.values())):
        parts.append(f"\\* {SPACES_LEFT_OUT}\n")
    return "\n".join(parts)


def _row(scores: Summary) -> list[object]:
    leading = scores[scores["unit"]]
    counts = [leading[key] for key in ("words", "substitutions", "deletions", "insertions")]
    interval = "{:.1f} to {:.1f}".format(*leading["interval"])
    cer, wer = scores["char"]["error_rate"], scores["word"]["error_rate"]
    if scores["unit"] == "char":
        return [*counts, f"{cer:.2f}", interval, f"{wer:.1f}"]
    return [*counts, f"{cer:.1f}" + "*" * leaves_out_spaces(scores), f"{wer:.2f}", interval]


def speaker_table(summary: Summary) -> str:
    keys = ("sentences", "words", "substitutions", "deletions", "insertions")
    rows = [
        [name, *(row[key] for key in keys), f"{row['error_rate']:.1f}" if row["words"] else "-"]
        for name, row in (*summary["speakers"].items(), ("(all)", summary))
    ]
    return table(["speaker", "sentences", "units", "sub", "del", "ins", "error %"], rows)


def alignment(name: str, aligned: Aligned) -> str:
    lines = ["ref:", "hyp:", "    "]
    for step, ref, hyp in aligned.columns():
        column = [{"": "*", " ": "␣"}.get(unit, unit) for unit in (ref, hyp)]
        width = max(map(display_width, column))
        for index, cell in enumerate((*column, step.strip("C"))):
            lines[index] += " " + padded(cell, width)
    return "".join(f"{line.rstrip()}\n" for line in (name, *lines) if line.strip())


def full_report(summary: Summary, name: str, aligned: Mapping[str, Aligned]) -> str:
    alignments = (alignment(utterance, each) for utterance, each in aligned.items())
    return "\n".join(
        [headline(summary, name) + _comparison(summary), speaker_table(summary), *alignments]
    )


def result_file(summary: Summary, name: str, aligned: Mapping[str, Aligned]) -> str:
    """The full report, with the two lines of sclite's that recipes and their users grep for."""
    first_line, rest = full_report(summary, name, aligned).split("\n", 1)
    return f"{first_line}\n\n{_sclite_sums(summary)}{rest}"


def _sclite_sums(summary: Summary) -> str:
    keys = ("correct", "substitutions", "deletions", "insertions", "errors")
    shares = [(summary[key], summary["words"]) for key in keys]
    shares.append((summary["sentence_errors"], summary["sentences"]))
    # sclite rounds a half up, where Python's formats round it to even.
    rates = "".join(f"{(2000 * part + whole) // (2 * whole) / 10:7.1f}" for part, whole in shares)
    return (
        "| SPKR    |  # Snt   # Wrd |   Corr    Sub    Del    Ins    Err  S.Err |\n"
        f"| Sum/Avg | {summary['sentences']:6} {summary['words']:7} |{rates} |\n"
    )


def _comparison(summary: Summary) -> str:
    if not (paired := summary.get("paired")):
        return ""
    if paired["tie"]:
        return "a tie with the baseline: every utterance has as many errors\n"
    low, high = paired["interval"]
    return (
        f"{paired['difference']:+.2f} points against the baseline (95 % interval {low:+.2f} to "
        f"{high:+.2f}); p {p_value(paired['p'])}\n"
    )
