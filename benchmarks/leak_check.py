"""The CPU time of the check for leaks, and of a split: leak_check.py SCRATCH [SIZE [KIND...]]

The clips have only 100 lengths, so that each has to be told from held-out ones by its samples.
They are short, to fit on a disk. That changes little, since only copies are read whole.
"""

import io
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile

from asrkit.commands.data import data_split
from asrkit.commands.data.leaks import Sets, require_no_leaks
from asrkit.config import Settings
from asrkit.formats.tables import write_table
from asrkit.report.tables import table

RATE, HELD_OUT, SEGMENTS_A_RECORDING = 16000, 3000, 1000


def write_sets(root: Path, size: int, suffix: str, per_file: int) -> Sets:
    """With several utterances in a file, the held-out ones are the last of each."""
    rng, files = np.random.default_rng(0), {}
    for number in range(size // per_file):
        files[f"r{number}"] = path = root / "audio" / f"{number // 1000}" / f"{number}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        samples = rng.integers(-9000, 9000, 600 + number % 100, np.int16)
        soundfile.write(content := io.BytesIO(), samples, RATE, format=suffix)
        path.write_bytes(content.getvalue())  # soundfile would wait for the disk each time
    order = [(name, place) for place in range(per_file) for name in files]
    parts = {"train": order[: -2 * HELD_OUT], "dev": order[-2 * HELD_OUT : -HELD_OUT]}
    for part, own in (parts | {"test": order[-HELD_OUT:]}).items():
        write_table(root / part / "wav.scp", {name: files[name] for name, _ in own})
        if per_file > 1:
            lines = {f"{name}-{n}": f"{name} {5 * n} {5 * n + 5}" for name, n in own}
            write_table(root / part / "segments", lines)
    return Sets(train=(root / "train",), dev=(root / "dev",), test=(root / "test",))


def cpu_seconds(work: Callable[..., None], *arguments: object) -> str:
    started = time.process_time()
    work(*arguments)
    return f"{time.process_time() - started:.1f}"


def main(scratch: Path, size: int, kinds: list[str]) -> None:
    layouts = {"segments": ("wav", SEGMENTS_A_RECORDING), "wav": ("wav", 1), "flac": ("flac", 1)}
    rows = []
    for kind in kinds or layouts:
        sets = write_sets(root := scratch / kind, size, *layouts[kind])
        check = cpu_seconds(require_no_leaks, sets)
        given = {"data_dir": root / "train", "out_root": root / "split"}
        split = cpu_seconds(data_split.run, Settings.from_stored(given, "the benchmark"))
        rows.append([kind, f"{size:,}", check, split])
    print(table(["audio", "utterances", "check, CPU s", "split, CPU s"], rows))
    print(f"peak: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1_000_000, sys.argv[3:])
