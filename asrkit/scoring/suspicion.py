"""How likely a transcript is to be wrong, from how a recogniser disagrees with it."""

from asrkit.scoring.score import Aligned


def suspicion(letters: Aligned) -> float:
    """Return the errors in the worst stretch of an alignment, less its matching letters.

    A recogniser's own errors are scattered, while a word that is missing or was never said makes a
    run of them. The share of errors in the whole breaks ties.
    """
    worst = here = 0
    for step in letters.steps:
        here = max(here + (-1 if step == "C" else 1), 0)
        worst = max(worst, here)
    return worst + letters.errors / max(len(letters.steps), 1)
