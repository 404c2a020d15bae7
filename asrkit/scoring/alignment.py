"""Aligning a hypothesis with its reference, as NIST's sclite does.

Alignments of equal cost can differ in their number of errors, so both sclite's costs and its way
of breaking ties are needed to get its counts. The libraries that we know break ties otherwise.
"""

import math
from collections.abc import Hashable, Sequence
from itertools import accumulate

import numpy as np

from asrkit.errors import UserError

MAX_UNITS = 200_000
_SUBSTITUTION, _GAP = 4, 3
_MAX_ROWS_KEPT = 64
_FIRST_DRIFT = 256


def align(reference: Sequence[Hashable], hypothesis: Sequence[Hashable]) -> str:
    """Return a letter for each step: Correct, Substitution, Deletion or Insertion."""
    if (longest := max(len(reference), len(hypothesis))) > MAX_UNITS:
        cause = f"{longest:,} units are too long to align, of at most {MAX_UNITS:,}"
        raise UserError(cause, cure="Cut the recording into segments.")
    numbers: dict[Hashable, int] = {}
    ref, hyp = (
        np.array([numbers.setdefault(unit, len(numbers)) for unit in side], dtype=np.int32)
        for side in (reference, hypothesis)
    )
    table = _Table(ref, hyp, _FIRST_DRIFT)
    if longest > _FIRST_DRIFT:
        table = _Table(ref, hyp, table.affordable_drift())
    return table.path()


class _Table:
    """Cell (i, j) holds the most that aligning i units with j saves over taking each as a gap.

    Only cells within `drift` of the diagonals from the two corners are computed (Ukkonen 1985),
    and only a few rows are kept. Those between are computed again as the path needs them.
    """

    def __init__(self, ref: np.ndarray, hyp: np.ndarray, drift: int) -> None:
        self._ref, self._hyp = ref, hyp
        surplus = len(hyp) - len(ref)
        self._left, self._right = min(surplus, 0) - drift, max(surplus, 0) + drift
        self._top = np.zeros(len(hyp) + 1, np.int32)

    def affordable_drift(self) -> int:
        """Return the drift beyond which a path's gaps alone cost more than the best path here."""
        saved = int(self._row_after(self._top, range(len(self._ref)))[-1])
        return min(len(self._ref), len(self._hyp)) - saved // (2 * _GAP)

    def path(self) -> str:
        steps: list[str] = []
        column = self._trace_back(self._top, range(len(self._ref)), steps)
        return "I" * column + "".join(reversed(steps))

    def _trace_back(self, top: np.ndarray, places: range, steps: list[str]) -> int:
        """Add the steps up to the row `top`, from its last column, and return the column there."""
        stride = math.ceil(len(places) / _MAX_ROWS_KEPT) or 1
        blocks = [places[start : start + stride] for start in range(0, len(places), stride)]
        rows, column = [*accumulate(blocks, self._row_after, initial=top)], len(top) - 1
        for block in reversed(blocks):
            row, above = rows.pop(), rows[-1]
            if len(block) > 1:
                column = self._trace_back(above[: column + 1], block, steps)
                continue
            while (step := self._step_into(block[0], column, above, row)) == "I":
                steps.append(step)
                column -= 1
            steps.append(step)
            column -= step != "D"
        return column

    def _row_after(self, row: np.ndarray, places: range) -> np.ndarray:
        row = row.copy()
        for place in places:
            start, stop = max(place + self._left, 0), min(place + self._right + 1, len(row) - 1)
            best = row[start:stop] + _saving(self._hyp[start:stop] == self._ref[place])
            cells = row[start + 1 : stop + 1]
            np.maximum.accumulate(np.maximum(best, cells, out=best), out=cells)
        return row

    def _step_into(self, place: int, column: int, above: np.ndarray, row: np.ndarray) -> str:
        """Choose the step into a cell. On a tie sclite takes the diagonal, then the insertion."""
        if not column:
            return "D"
        same = self._hyp[column - 1] == self._ref[place]
        if row[column] == above[column - 1] + _saving(same):
            return "C" if same else "S"
        return "I" if row[column] == row[column - 1] else "D"


def _saving(same: np.ndarray) -> np.ndarray:
    """Return the cost that pairing two units saves, over a gap for each."""
    return same * np.int8(_SUBSTITUTION) + np.int8(2 * _GAP - _SUBSTITUTION)


def count_errors(reference: Sequence[Hashable], hypothesis: Sequence[Hashable]) -> int:
    return len(align(reference, hypothesis).replace("C", ""))
