"""Training from tar shards: an epoch beside one from files, and the start on a million utterances.

The million are silences of 2 to 22 s, which FLAC makes small: 1.2 GB of shards. Their data.json is
written by the function that `asrkit data2json` ends with.
"""

import argparse
import io
import json
import subprocess
import tarfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from large_manifest import VOCABULARY, examples, first_update
from measuring import Side, measure, summary

from asrkit.formats.data_json import read_utterance_table, stream_data_json, write_data_json
from asrkit.formats.utterances import Excerpt, Utterance
from asrkit.launch.submit import ASRKIT

PER_SHARD, RUNS = 10_000, 3
MODEL = "--model-module=conformer --adim=64 --elayers=2 --eunits=128 --frontend-channels=16"
MODEL += " --mtlalpha=1 --opt=adam --batch-size=16 --epochs=1 --num-save-ctc=0"


def asrkit(*words: object) -> None:
    subprocess.run([*ASRKIT, *map(str, words)], check=True, stderr=subprocess.DEVNULL)


def epochs(data: Path, folder: Path) -> str:
    """The model is small, so that loading counts for more than it usually would."""
    asrkit("data", "export", "--format=webdataset", data, folder / "shards")
    asrkit("data", "import", folder / "shards", folder / "imported")
    asrkit("dict", data / "text", folder / "dict.txt")
    sides = []
    for name, source in (("files", data), ("shards", folder / "imported")):
        listing, outdir = folder / f"{name}.json", folder / f"from_{name}"
        asrkit("data2json", "--sound=true", source, folder / "dict.txt", listing)
        flags = [f"--train-json={listing}", f"--valid-json={listing}", f"--outdir={outdir}"]
        flags += [f"--dict={folder}/dict.txt", f"--cmvn={folder}/cmvn.ark"]

        def seconds(log: Path = outdir / "log") -> float:
            return json.loads(log.read_text())[-1]["elapsed_time"]

        sides.append(
            Side(name, [[*ASRKIT, "asr-train", *MODEL.split(), *flags]], own_seconds=seconds)
        )
    runs = [[*map(measure, sides)] for _ in range(RUNS)]
    return summary({side.name: [run[n] for run in runs] for n, side in enumerate(sides)})


def in_shards(kinds: list[Utterance], size: int, folder: Path) -> Iterator[Utterance]:
    members = []
    for kind in kinds:
        soundfile.write(file := io.BytesIO(), np.zeros(160 * kind.frames), 16_000, format="FLAC")
        (header := tarfile.TarInfo("silence.flac")).size = len(content := file.getvalue())
        members.append(header.tobuf() + content + bytes(-len(content) % tarfile.BLOCKSIZE))
    drawn = np.random.default_rng(0).integers(len(kinds), size=size)
    for first in range(0, size, PER_SHARD):
        with (path := folder / f"{first:07}.tar").open("wb") as shard:
            for kind in drawn[first : first + PER_SHARD]:
                entry = f"{path}:{shard.tell() + tarfile.BLOCKSIZE}"
                shard.write(members[kind])
                yield replace(kinds[kind], features=entry, dimension=1, excerpt=Excerpt())


def starts(size: int, folder: Path) -> Iterator[str]:
    kinds = list(examples(folder))
    VOCABULARY.write(folder / "dict")
    began, listed = time.monotonic(), enumerate(in_shards(kinds, size, folder))
    stream_data_json(folder / "train.json", (replace(u, id=f"speaker-{n:08}") for n, u in listed))
    yield f"writing the shards, data.json and its index: {time.monotonic() - began:.0f} s"
    write_data_json(folder / "dev.json", read_utterance_table(folder / "train.json")[:10])
    for start in ("the first start", "one that must make the index again"):
        seconds, gigabytes, _ = first_update(folder, f"--cmvn={folder}/cmvn.ark")
        yield f"{start}: {seconds:.1f} s to the first update, {gigabytes:.2f} GB with 2 workers"
        (folder / ".train.json.index").unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a data directory, such as AN4's training set")
    parser.add_argument("directory", type=lambda name: Path(name).absolute())
    parser.add_argument("--utterances", type=int, default=1_000_000)
    arguments = parser.parse_args()
    asrkit("fbank", "--sample=200", arguments.data, (folder := arguments.directory) / "sample")
    asrkit("cmvn", folder / "sample/feats.scp", folder / "cmvn.ark")
    print(epochs(arguments.data, folder))
    print(*starts(arguments.utterances, folder), sep="\n")


if __name__ == "__main__":
    main()
