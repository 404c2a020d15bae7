"""Mean and variance normalisation, with statistics in Kaldi's layout."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asrkit.errors import UserError, some
from asrkit.formats.ark import read_matrix

_VARIANCE_FLOOR = 1e-10


def accumulate(matrices: Iterable[tuple[str, np.ndarray]]) -> np.ndarray:
    """Return (2, dimension + 1): the sums and the frame count, above the sums of squares."""
    stats, spoilt = None, []
    for name, matrix in matrices:
        if not len(matrix):
            continue
        if stats is None:
            stats = np.zeros((2, matrix.shape[1] + 1))
        if matrix.shape[1] != stats.shape[1] - 1:
            raise UserError(
                f"features of {stats.shape[1] - 1} and {matrix.shape[1]} dimensions are mixed"
            )
        squares = np.square(matrix, dtype=np.float64).sum(axis=0)
        if not np.isfinite(squares).all():
            spoilt.append(name)
            continue
        stats[0, :-1] += matrix.sum(axis=0, dtype=np.float64)
        stats[1, :-1] += squares
        stats[0, -1] += len(matrix)
    if spoilt:
        cure = "Make their features again, or leave them out."
        raise UserError(f"the features of {some(spoilt)} are not all finite numbers", cure=cure)
    if stats is None:
        raise UserError("there are no frames to take statistics from")
    return stats


@dataclass(frozen=True)
class Cmvn:
    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def read(cls, path: Path) -> "Cmvn":
        stats = read_matrix(path)
        if stats.ndim != 2 or len(stats) != 2 or stats[0, -1] <= 0:
            raise UserError("these are not global CMVN statistics", where=path)
        if not np.isfinite(stats).all():
            cure = "Compute them again with `asrkit cmvn`, which names the utterances at fault."
            raise UserError("these statistics are not all finite numbers", where=path, cure=cure)
        mean, square = stats[:, :-1] / stats[0, -1]
        return cls(mean, np.sqrt(np.maximum(square - mean**2, _VARIANCE_FLOOR)))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        if not len(features):
            return features
        self._require_fit(features)
        return np.asarray((features - self.mean) / self.deviation, np.float32)

    def undo(self, features: np.ndarray) -> np.ndarray:
        self._require_fit(features)
        return np.asarray(features * self.deviation + self.mean, np.float32)

    def _require_fit(self, features: np.ndarray) -> None:
        if features.shape[1] != len(self.mean):
            raise UserError(
                f"the features have {features.shape[1]} dimensions, the CMVN {len(self.mean)}",
                cure="Compute the statistics from the same kind of features.",
            )
