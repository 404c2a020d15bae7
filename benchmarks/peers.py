"""Time asrkit beside ESPnet1 and Kaldi on AN4: in turn, on the same data and settings.

Run tools/install_peers.sh first, and nothing else meanwhile.
"""

import compileall
import json
import math
import shlex
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import yaml
from an4 import ROOT, SHARED, An4, parser
from measuring import Cost, Side, measure, summary

from asrkit.formats.ark import read_matrix
from asrkit.formats.data_json import read_data_json, read_entries, write_data_json
from asrkit.formats.tables import read_table, write_table
from asrkit.launch.submit import ASRKIT, balanced_shards
from asrkit.runtime import usable_cores

PEERS = ROOT / "tools" / "peers"
ESPNET = PEERS / "espnet" / "bin" / "python", "-m"
AS_OURS = "--num-mel-bins=80", "--dither=0"  # for Kaldi's filterbanks
ONE_THREAD = {"OMP_NUM_THREADS": "1"}
# What asrkit asks of glibc by itself. It makes ESPnet1 faster too, at a cost in memory.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**32), "MALLOC_TRIM_THRESHOLD_": str(2**32)}


@dataclass(frozen=True)
class Race:
    title: str
    sides: list[Side]  # asrkit first
    compare: Callable[[], str]  # what the first and the last have written


def epoch(an4: An4, output: Path, config: Path, preprocess: Path | None, epochs: int) -> Race:
    """The last of so many epochs, with its validation, by each side's own log."""
    utterances = len(read_data_json(an4.json("train")))
    updates = math.ceil(utterances / yaml.safe_load(config.read_text())["batch-size"])

    def log(name: str) -> list[dict[str, float]]:
        records = json.loads((output / name / "log").read_text())
        iterations = [record["iteration"] for record in records]
        if iterations != [updates * (n + 1) for n in range(epochs)]:
            sys.exit(f"{name} did not make {updates} updates an epoch")
        return [{"elapsed_time": 0.0}, *records]

    def side(name: str, program: tuple[object, ...], environment: dict[str, str]) -> Side:
        flags = an4.training_flags(config, preprocess, output / name)
        command = [*program, *flags, f"--epochs={epochs}", f"--report-interval-iters={updates}"]
        return Side(
            name,
            [command],
            environment,
            own_seconds=lambda: log(name)[-1]["elapsed_time"] - log(name)[-2]["elapsed_time"],
        )

    def compare() -> str:
        losses = (f"{log(side.name)[-1]['main/loss']:.1f}" for side in (sides[0], sides[-1]))
        return f"Training loss: {' and '.join(losses)}."

    theirs = (*ESPNET, "espnet.bin.asr_train")
    sides = [
        side("asrkit", (*ASRKIT, "asr-train"), {}),
        side("ESPnet1", theirs, {}),
        side("ESPnet1, allocator tuned", theirs, KEEP_FREED_MEMORY),
    ]
    return Race(f"Epoch {epochs} of {config.name}", sides, compare)


def decoding(an4: An4, output: Path) -> Race:
    """Both are fastest with a job for each core, as their recipes run them."""
    whole, utterances = an4.json("test"), read_data_json(an4.json("test"))
    shards = balanced_shards([utterance.frames for utterance in utterances], usable_cores())
    parts = [whole.with_suffix(f".{job}.json") for job in range(len(shards))]
    for part, indices in zip(parts, shards, strict=True):
        write_data_json(part, (utterances[index] for index in indices))

    def side(name: str, program: tuple[object, ...], sources: list[Path]) -> Side:
        commands = [
            [
                *program,
                *("--model=model.val5.avg.best", "--api=v2", "--beam-size=10", "--ctc-weight=0.5"),
                *(f"--ngpu={an4.gpus}", "--backend=pytorch", "--verbose=0"),
                *(f"--recog-json={source}", f"--result-label={output / name}.{source.name}"),
            ]
            for source in sources
        ]
        environment = KEEP_FREED_MEMORY | (ONE_THREAD if len(sources) > 1 else {})
        return Side(name, commands, environment, an4.conformer)

    def best(side: Side) -> set[tuple[str, str]]:
        results = map(read_entries, output.glob(f"{side.name}.*"))
        return {(n, entry["output"][0]["rec_token"]) for r in results for n, entry in r.items()}

    def compare() -> str:
        return f"The same transcript: {len(best(sides[0]) & best(sides[-1]))} of {len(utterances)}."

    # With batchsize 1 ESPnet1 scores its hypotheses together, which is twice as fast as with 0.
    ours, theirs = (*ASRKIT, "asr-recog"), (*ESPNET, "espnet.bin.asr_recog", "--batchsize=1")
    sides = [
        side(f"asrkit, {len(parts)} jobs", ours, parts),
        side("asrkit, one process", ours, [whole]),
        side(f"ESPnet1, {len(parts)} jobs", theirs, parts),
        side("ESPnet1, one process", theirs, [whole]),
    ]
    return Race("Decoding test, whole process", sides, compare)


def filterbanks(an4: An4, output: Path) -> Race:
    """Always on the CPU, with a job for each core."""
    data, jobs = an4.copies_as_wav(10), usable_cores()
    recordings, theirs = list(read_table(data / "wav.scp").items()), []
    for job in range(jobs):
        write_table(listing := data / f"wav.{job}.scp", dict(recordings[job::jobs]))
        written = f"ark,scp:{output}/kaldi.{job}.ark,{output}/kaldi.{job}.scp"
        program = PEERS / "bin" / "compute-fbank-feats"
        theirs.append([program, *AS_OURS, f"scp:{listing}", written])

    def compare() -> str:
        own, kaldis = read_table(output / "feats.scp"), read_table(output / "kaldi.0.scp")
        gaps = (read_matrix(own[name]) - read_matrix(place) for name, place in kaldis.items())
        return f"Largest difference: {max(np.abs(gap).max() for gap in gaps):.1g}."

    ours = [[*ASRKIT, "fbank", f"--nj={jobs}", data, output]]
    sides = [Side("asrkit", ours), Side(f"Kaldi, {jobs} jobs", theirs, ONE_THREAD)]
    return Race("Filterbanks for ten copies of train, whole process", sides, compare)


def pitch(an4: An4, output: Path) -> Race:
    """With the filterbanks, as make_fbank_pitch.sh has them, in one job."""
    data, programs = an4.copies_as_wav(1), PEERS / "bin"
    speech, written = f"scp:{data}/wav.scp", f"ark,scp:{output}/kaldi.ark,{output}/kaldi.scp"
    steps = (
        [programs / "compute-fbank-feats", *AS_OURS, speech, f"ark:{output}/fbank"],
        [programs / "compute-kaldi-pitch-feats", speech, f"ark:{output}/raw"],
        [programs / "process-kaldi-pitch-feats", f"ark:{output}/raw", written],
    )
    theirs = ["sh", "-c", " && ".join(shlex.join(map(str, step)) for step in steps)]

    def compare() -> str:
        own, kaldis = read_table(output / "feats.scp"), read_table(output / "kaldi.scp")
        pairs = ((read_matrix(own[name]), read_matrix(kaldis[name])) for name in own)
        both = np.hstack([[ours[:, 81], other[: len(ours), 1]] for ours, other in pairs])
        return f"Correlation of the log pitch: {np.corrcoef(both)[0, 1]:.4f}."

    ours = [*ASRKIT, "fbank", "--pitch=true", data, output]
    sides = [Side("asrkit", [ours], ONE_THREAD), Side("Kaldi", [theirs], ONE_THREAD)]
    return Race("Filterbanks and pitch for train, whole process", sides, compare)


def run(race: Race, output: Path, repeats: int) -> None:
    costs: dict[str, list[Cost]] = {side.name: [] for side in race.sides}
    for _ in range(repeats):
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir()
        for side in race.sides:
            costs[side.name].append(cost := measure(side))
            print(f"{side.name}: {cost.seconds:.1f} s", file=sys.stderr)
    print(f"\n{race.title}\n\n{summary(costs)}\n{race.compare()}", flush=True)


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("race", choices=["conformer", "blstmp", "decoding", "fbank", "pitch", "all"])
    flags.add_argument("--repeats", type=int, default=3, help="runs of each side")
    flags.add_argument(
        "--blstmp",
        type=Path,
        default=SHARED / "formats" / "espnet1_conf" / "an4" / "train_mtlalpha0.5.yaml",
        help="the config of ESPnet1's AN4 tutorial",
    )
    arguments = flags.parse_args()
    if not ESPNET[0].exists():
        sys.exit("First run tools/install_peers.sh")
    compileall.compile_dir(ROOT / "asrkit", quiet=1)  # as pip has done for the peer
    an4 = An4.prepared(arguments)
    output, model = an4.directory / "race", an4.conformer
    races = {
        "conformer": partial(epoch, an4, output, model / "train.yaml", model / "specaug.yaml", 2),
        "blstmp": partial(epoch, an4, output, arguments.blstmp, None, 1),
        "decoding": partial(decoding, an4, output),
        "fbank": partial(filterbanks, an4, output),
        "pitch": partial(pitch, an4, output),
    }
    for name in races if arguments.race == "all" else [arguments.race]:
        run(races[name](), output, arguments.repeats)


if __name__ == "__main__":
    main()
