"""Kaldi matrices in ark files, read and written through kaldiio.

Its licence is for evaluation only, so it is imported only once a matrix is read or written.
"""

import re
import struct
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from asrkit.errors import UserError
from asrkit.files import atomic_write

_LOCATION = re.compile(r"(.*?)(?::(\d+))?", re.DOTALL)
_AUTOMATIC_COMPRESSION = 1  # Kaldi's method 2, except on matrices too short for percentiles


def read_matrix(location: str | Path) -> np.ndarray:
    """Read the matrix at `file` or `file:offset`.

    kaldiio's general loader would also run a location as a command, and unpickle what it finds.
    """
    from kaldiio import matio

    match = _LOCATION.fullmatch(str(location))
    assert match is not None
    try:
        with open(match[1], "rb") as file:
            file.seek(int(match[2] or 0))
            start = file.peek(2)[:2]
            read = matio.read_matrix_or_vector if start == b"\0B" else matio.read_ascii_mat
            matrix: np.ndarray = read(file)
    except OSError as error:
        raise UserError(f"cannot be read ({error.strerror})", where=location) from None
    except (AssertionError, RuntimeError, ValueError, struct.error):
        cure = "The file is damaged or has changed; make the features again."
        raise UserError("no whole Kaldi matrix is here", where=location, cure=cure) from None
    return matrix


def write_matrix(path: Path, matrix: np.ndarray) -> None:
    import kaldiio

    with atomic_write(path) as file:
        kaldiio.save_mat(file, matrix)


def write_ark(
    path: Path, matrices: Iterable[tuple[str, np.ndarray]], compress: bool
) -> tuple[dict[str, str], dict[str, int]]:
    """Write an archive, and return each key's location and number of frames."""
    import kaldiio

    locations, frames = {}, {}
    with atomic_write(path) as file:
        for key, matrix in matrices:
            file.write(key.encode() + b" ")
            locations[key], frames[key] = f"{path.absolute()}:{file.tell()}", len(matrix)
            if not len(matrix):
                matrix = np.zeros((0, 0), np.float32)  # the only empty matrix that Kaldi reads
            # A constant column, as in digital silence, would divide by zero when compressed.
            compressible = compress and len(matrix) and np.ptp(matrix, axis=0).all()
            method = _AUTOMATIC_COMPRESSION if compressible else None
            kaldiio.save_mat(file, matrix, compression_method=method)
    return locations, frames
