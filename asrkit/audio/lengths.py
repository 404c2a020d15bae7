"""Estimating how long many recordings are, without decoding any."""

import io
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

import numpy as np

from asrkit.errors import UserError
from asrkit.files import is_stream
from asrkit.provenance.wav_commands import member_in

_MAX_HEADERS = 100  # that are read of each kind of file


def estimate_seconds(files: Iterable[Path]) -> dict[Path, float]:
    """Return each file's seconds: from its header, or among many from those of a like size.

    What cannot be read has 0. Pipes, shards and all else that tells nothing are left out.
    """
    sizes_by_kind: dict[str, dict[Path, int]] = defaultdict(dict)
    for file in filterfalse(lambda file: is_stream(file) or member_in(str(file)), files):
        size = os.path.getsize(file) if os.path.exists(file) else 0
        sizes_by_kind[file.suffix.lower()][file] = size
    found: dict[Path, float] = {}
    for sizes in sizes_by_kind.values():
        ordered = sorted(sizes, key=sizes.__getitem__)
        places = np.linspace(0, len(ordered) - 1, min(len(ordered), _MAX_HEADERS)).round()
        stated = {file: _stated_seconds(file) for file in (ordered[int(n)] for n in places)}
        if known := [(sizes[file], seconds) for file, seconds in stated.items() if seconds]:
            estimates = np.interp([*sizes.values()], *np.transpose([(0, 0), *known]))
            found |= dict(zip(sizes, estimates.tolist(), strict=True))
        found |= {file: seconds for file, seconds in stated.items() if seconds is not None}
    return found


def _stated_seconds(path: Path) -> float | None:
    from asrkit.audio.ffmpeg import stated_seconds  # slow to import

    with suppress(OSError, UserError), io.FileIO(path) as file:
        file.name = file.fileno()  # or FFmpeg would guess the format by the name
        return stated_seconds(file)
    return 0.0
