"""The time and memory that training takes to reach its first update, by the size of data.json.

    python benchmarks/large_manifest.py DIRECTORY [UTTERANCES...]

The utterances are like LibriSpeech's: 2 to 22 s, with 15 characters a second as their tokens. They
share a few matrices, so that only data.json takes room: 1.9 GB for a million.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from asrkit.formats.ark import write_ark
from asrkit.formats.utterances import Label, Utterance
from asrkit.formats.vocabulary import Vocabulary

VOCABULARY = Vocabulary.of_units([*"ABCDEFGHIJKLMNOPQRSTUVWXYZ'", "<space>"])
BINS = 80
MODEL = "--model-module=conformer --adim=32 --aheads=2 --elayers=1 --eunits=64 --dlayers=1"
MODEL += " --dunits=64 --frontend-channels=8 --opt=adam --batch-frames-in=20000"
MODEL += " --num-save-attention=0 --num-save-ctc=0 --n-iter-processes=2 --report-gradients=1"


def examples(directory: Path) -> Iterator[Utterance]:
    rng, lengths = np.random.default_rng(0), range(200, 2200, 10)
    matrices = ((str(n), rng.normal(size=(n, BINS)).astype(np.float32)) for n in lengths)
    locations, _ = write_ark(directory / "feats.ark", matrices, compress=True)
    for frames in lengths:
        text = "".join(rng.choice([*"ETAOINSHRDLUCMFWY    "], frames * 15 // 100))
        tokens = ["<space>" if letter == " " else letter for letter in text]
        said = Label(text, " ".join(tokens), (*VOCABULARY.encode(tokens),), len(VOCABULARY))
        yield Utterance("", "speaker", locations[str(frames)], frames, BINS, said)


def write_manifest(path: Path, size: int, kinds: list[Utterance]) -> None:
    entries = [json.dumps(u.to_json(), indent=4).replace("\n", "\n" + 8 * " ") for u in kinds]
    with path.open("w") as file:
        file.write('{\n    "utts": {')
        for number, kind in enumerate(np.random.default_rng(0).integers(len(kinds), size=size)):
            file.write(f'{"," if number else ""}\n        "speaker-{number:08}": {entries[kind]}')
        file.write("\n    }\n}\n")


def memory_of_family(pid: int) -> int:
    """The bytes of a process and its workers, with what they share counted once."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    own = int(rollup.split("Pss:")[1].split()[0]) * 1024
    return own + sum(memory_of_family(int(child)) for child in children)


def first_update(directory: Path, *flags: str) -> tuple[float, float, float]:
    """Seconds until it is made, the GB then held with the workers, and the trainer's peak GB."""
    files = {"train-json": "train.json", "valid-json": "dev.json", "dict": "dict", "outdir": "exp"}
    command = [sys.executable, "-m", "asrkit", "asr-train", *MODEL.split(), *flags]
    command += [f"--{flag}={directory / name}" for flag, name in files.items()]
    began = time.monotonic()
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    assert process.stderr
    for line in process.stderr:
        if "error" in line or "starts over" in line:
            sys.exit(line)
        if line.startswith("gradients of update"):
            break
    seconds, together = time.monotonic() - began, memory_of_family(process.pid)
    process.terminate()  # so that it saves
    process.stderr.read()
    return seconds, together / 1e9, os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e9


def move_to(share: float, directory: Path) -> Path:
    """Make the newest snapshot one from further into the epoch, which would take days to reach."""
    path = max((directory / "exp").glob("snapshot.iter.*"), key=os.path.getmtime)
    snapshot = torch.load(path)
    stream = snapshot["updater"]["stream/main"]
    batches = stream["position"] / snapshot["history"]["records"][-1]["epoch_detail"]
    stream["position"] = int(share * batches)
    torch.save(snapshot, path)
    return path


def main(directory: Path, sizes: list[int]) -> None:
    kinds = list(examples(directory))
    VOCABULARY.write(directory / "dict")
    write_manifest(directory / "dev.json", 10, kinds)
    print("| utterances | data.json | start | first update | with 2 workers | trainer's peak |")
    print("|---|---|---|---|---|---|")
    for size in sizes:
        write_manifest(manifest := directory / "train.json", size, kinds)
        row = f"| {size:,} | {manifest.stat().st_size / 1e9:.2f} GB "
        row += "| {} | {:.1f} s | {:.2f} GB | {:.2f} GB |"
        for start in ("indexing", "fresh"):
            print(row.format(start, *first_update(directory)), flush=True)
        print(
            row.format("at 90 %", *first_update(directory, f"--resume={move_to(0.9, directory)}"))
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(size) for size in sys.argv[2:]] or [100_000, 300_000, 1_000_000])
