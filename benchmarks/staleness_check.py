"""The CPU time that a command takes to find out that a large data.json is not stale.

    python benchmarks/staleness_check.py DIRECTORY [UTTERANCES]

The set is large_manifest.py's, with all the tables and records that stages 0 to 2 would leave.
Each utterance has a file of its own, which is empty: only the first check would read it.
"""

import os
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from large_manifest import VOCABULARY, examples, write_manifest

from asrkit.provenance.file_digests import CACHE_DIR, SETTLED_AFTER_NS
from asrkit.provenance.ledger import Ledger, record_output
from asrkit.stored.made_from import Source


def write_set(size: int) -> list[Source]:
    kinds = list(examples(Path()))
    recordings = [Path(f"audio/{n // 1000}/{n}.wav").absolute() for n in range(size)]
    for path in recordings:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    values: dict[str, Sequence[object]] = {
        "wav.scp": recordings,
        "text": [kind.transcript.text for kind in kinds if kind.transcript],
        "utt2spk": ["speaker"],
        "fbank.scp": [kind.features for kind in kinds],
        "dump.scp": [kind.features for kind in kinds],
    }
    for name, column in values.items():
        with open(name, "w") as file:
            file.writelines(f"speaker-{n:08} {column[n % len(column)]}\n" for n in range(size))
    VOCABULARY.write(Path("dict"))
    write_manifest(Path("data.json"), size, kinds)
    time.sleep(SETTLED_AFTER_NS / 1e9)
    for command, output, inputs in (
        ("fbank", "fbank.scp", ["wav.scp"]),
        ("dump", "dump.scp", ["fbank.scp"]),
        ("dict", "dict", ["text"]),
        ("data2json", "data.json", ["dump.scp", "text", "utt2spk", "dict"]),
    ):
        sources = [Source(n, Path(n), "scp" if n.endswith(".scp") else "file") for n in inputs]
        record_output(Path(output), command, Ledger().with_digests(sources), {})
    return [Source("train_json", Path("data.json"), "data.json")]


def check(case: str, sources: list[Source]) -> None:
    began, ledger = time.process_time(), Ledger()
    stale = ledger.stale(sources)
    ledger.with_digests(sources)
    print(f"{case}: {time.process_time() - began:.1f} s, {len(stale)} stale", flush=True)


def main(directory: Path, size: int = 1_000_000) -> None:
    directory.mkdir()
    os.chdir(directory)
    os.environ[CACHE_DIR] = str(Path("cache").absolute())
    sources = write_set(size)
    check("as it was written", sources)
    for path in Path().iterdir():
        path.touch()
    time.sleep(SETTLED_AFTER_NS / 1e9)
    check("with other file times, as after a copy of the recipe", sources)
    Path("audio/0/0.wav").write_bytes(b"other")
    check("with one recording changed", sources)
    with open("text", "a") as file:
        file.write("one MORE\n")
    check("with a line added to its text", sources)
    shutil.rmtree(Path.cwd())


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
