"""Print the scores of decoded sets as one table, in Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.outputs import Outputs
from asrkit.config import Settings, positional
from asrkit.errors import UserError
from asrkit.formats.decode_dirs import name_stale_scores, scored_in, scores_of
from asrkit.report.scores import SPACES_LEFT_OUT, Summary, leaves_out_spaces
from asrkit.report.tables import table
from asrkit.stored.scores import SCORE_FILE

_HEADERS = {  # by the unit that leads, whose rate the interval follows
    "word": ("set", "words", "sub", "del", "ins", "CER %", "WER %", "95 % interval"),
    "char": ("set", "characters", "sub", "del", "ins", "CER %", "95 % interval", "WER %"),
}


def results_table(directories: Sequence[Path]) -> str:
    found = [
        decoded
        for directory in directories
        for decoded in ([directory] if (directory / SCORE_FILE).exists() else scored_in(directory))
    ]
    if not found:
        cure = "Stage 5 does that."
        raise UserError("no set has been scored here", where=directories[0], cure=cure)
    name_stale_scores(found)
    is_one_experiment = len({decoded.absolute().parent for decoded in found}) == 1
    scores = {
        (decoded.absolute().name if is_one_experiment else str(decoded)): scores_of(decoded)
        for decoded in found
    }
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


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    directories: tuple[Path, ...] = positional("Decode directories, or experiments that hold some.")


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {}


def run(settings: Settings) -> None:
    print(results_table(settings.get(Arguments).directories), end="")
