"""The scores of decoded sets, as one table."""

from collections.abc import Sequence
from pathlib import Path

from asrkit.errors import UserError
from asrkit.formats.decode_dirs import name_stale_scores, scored_in
from asrkit.report.tables import table
from asrkit.stored.scores import SCORE_FILE, read_scores

_HEADER = ("set", "words", "sub", "del", "ins", "CER %", "WER %", "95 % interval")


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
    rows = []
    for decoded in found:
        scores = read_scores(decoded)
        words, (low, high) = scores["word"], scores["word"]["interval"]
        counts = (words[key] for key in ("words", "substitutions", "deletions", "insertions"))
        rates = f"{scores['char']['error_rate']:.1f}", f"{words['error_rate']:.2f}"
        name = decoded.absolute().name if is_one_experiment else decoded
        rows.append([name, *counts, *rates, f"{low:.1f} to {high:.1f}"])
    return table(_HEADER, rows)
