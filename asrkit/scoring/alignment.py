"""Aligning a hypothesis with its reference, as NIST's sclite does.

Alignments of equal cost can differ in their number of errors, so both sclite's costs and its way
of breaking ties are needed to get its counts. The libraries that we know break ties otherwise.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from asrkit.errors import UserError

_SUBSTITUTION, _GAP = 4, 3
MAX_CELLS = 20_000**2


def align(reference: Sequence[Hashable], hypothesis: Sequence[Hashable]) -> str:
    """Return a letter for each step: Correct, Substitution, Deletion or Insertion."""
    if len(reference) * len(hypothesis) > MAX_CELLS:
        cause = (
            f"{len(reference)} by {len(hypothesis)} units is too long to align (20,000 by 20,000)"
        )
        raise UserError(cause, cure="Cut the recording into segments.")
    numbers: dict[Hashable, int] = {}
    said, heard = (
        np.array([numbers.setdefault(unit, len(numbers)) for unit in side], dtype=int)
        for side in (reference, hypothesis)
    )
    # One row of the table at a time, keeping only the step that leads into each cell.
    gaps = _GAP * np.arange(len(heard) + 1)
    costs, steps = gaps, [b"I" * len(gaps)]
    for unit in said:
        same = heard == unit
        diagonal = costs[:-1] + _SUBSTITUTION * ~same
        entering = costs + _GAP
        entering[1:] = np.minimum(entering[1:], diagonal)
        costs = np.minimum.accumulate(entering - gaps) + gaps
        gap_step = np.where(costs[1:] == costs[:-1] + _GAP, b"I", b"D")
        row = np.where(costs[1:] == diagonal, np.where(same, b"C", b"S"), gap_step)
        steps.append(b"D" + row.tobytes())

    path, i, j = [], len(said), len(heard)
    while i or j:
        path.append(step := chr(steps[i][j]))
        i, j = i - (step != "I"), j - (step != "D")
    return "".join(reversed(path))


def count_errors(reference: Sequence[Hashable], hypothesis: Sequence[Hashable]) -> int:
    return len(align(reference, hypothesis).replace("C", ""))
