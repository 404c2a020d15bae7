"""Print the scores of decoded sets as one table, in Markdown."""

from dataclasses import dataclass
from pathlib import Path

from asrkit.config import Settings, positional
from asrkit.errors import UserError
from asrkit.formats.decoded import SCORE_FILE, read_scores
from asrkit.report.tables import table


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    directories: tuple[Path, ...] = positional("Decode directories, or experiments that hold some.")


OPTIONS = (Arguments,)


def run(settings: Settings) -> None:
    directories = settings.get(Arguments).directories
    found = [
        path
        for directory in directories
        for pattern in (SCORE_FILE, f"decode_*/{SCORE_FILE}")
        for path in sorted(directory.glob(pattern))
    ]
    if not found:
        raise UserError(
            "no set has been scored here", where=directories[0], cure="Stage 5 does that."
        )
    experiments = {path.absolute().parent.parent for path in found}
    rows = []
    for path in found:
        scores = read_scores(path.parent)
        words, (low, high) = scores["word"], scores["word"]["interval"]
        counts = (words[key] for key in ("words", "substitutions", "deletions", "insertions"))
        rates = f"{scores['char']['error_rate']:.1f}", f"{words['error_rate']:.2f}"
        name = path.parent if len(experiments) > 1 else path.absolute().parent.name
        rows.append([name, *counts, *rates, f"{low:.1f} to {high:.1f}"])
    print(
        table(["set", "words", "sub", "del", "ins", "CER %", "WER %", "95 % interval"], rows),
        end="",
    )
