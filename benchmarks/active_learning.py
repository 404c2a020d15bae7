"""Compare the ten minutes that `asrkit draft` chooses from Killkan with as many at random.

Run it in egs/killkan/asr1, after `./run.sh` and `./run.sh --transcribed all --stop-stage 0`. The
corpus's text stands in for the person. Each run goes on from the seed model with the first ten
minutes and the new ones, as a study's control does. OUT_DIR keeps each, so a second start goes on.
"""

import argparse
import random
import subprocess
from itertools import accumulate
from pathlib import Path

from asrkit.audio.survey import durations
from asrkit.formats.datadir import DataDir
from asrkit.stored.drafts import read_origins

DRAWS, EPOCHS = 3, 4
SUGGESTED, DICTIONARY = Path("data/suggested/train_10min"), "data/lang_1char/train_10min_units.txt"


def asrkit(*words: object) -> None:
    subprocess.run(["asrkit", *map(str, words)], check=True)


def chosen_by(model: Path, pool: DataDir, folder: Path) -> list[str]:
    if not (origins := folder / "round1.drafts.json").exists():
        asrkit("draft", "--model", model, "data/unlabeled_10min", folder)
    files = {origin.entry for origin in read_origins(origins)}
    return [name for name, file in pool.tables["wav.scp"].items() if file in files]


def drawn(seconds: dict[str, float], total: float, seed: int) -> list[str]:
    names = random.Random(seed).sample(sorted(seconds), len(seconds))
    ends = accumulate(seconds[name] for name in names)
    return [name for name, end in zip(names, ends, strict=True) if end - seconds[name] / 2 < total]


def train_and_score(data: DataDir, folder: Path) -> None:
    data.write(folder / "data")
    listing = folder / "data.json"
    asrkit("data2json", "--sound=true", "--own-tokens=true", folder / "data", DICTIONARY, listing)
    asrkit(
        "asr-train",
        *("--config", SUGGESTED / "fine_tune.yaml", "--config2", SUGGESTED / "continue.yaml"),
        *("--model-module", "pretrained", "--pretrained-model", "openai/whisper-base"),
        *("--init", "exp/10min/results/model.acc.best", "--epochs", EPOCHS, "--dict", DICTIONARY),
        *("--train-json", listing, "--valid-json", "dump/dev_10min/sound/data.json"),
        *("--outdir", folder / "results", "--resume", "auto"),
    )
    model = "--model", folder / "results/teacher.acc.best", "--config", SUGGESTED / "decode.yaml"
    asrkit("evaluate", *model, "data/test", folder / "decode_test")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the model that chooses")
    parser.add_argument("out_dir", type=Path)
    arguments = parser.parse_args()
    first, pool, whole = (
        DataDir.read(Path("data", name)) for name in ("train_10min", "unlabeled_10min", "train_all")
    )
    seconds, chosen = (
        durations(pool),
        chosen_by(arguments.model, pool, arguments.out_dir / "rounds"),
    )
    total = sum(seconds[name] for name in chosen)
    sets = {"chosen": chosen} | {
        f"random{n}": drawn(seconds, total, n) for n in range(1, DRAWS + 1)
    }
    for name, added in sets.items():
        print(f"{name}: {len(added)} clips, {sum(seconds[n] for n in added) / 60:.1f} minutes")
        if not (arguments.out_dir / name / "decode_test/score.json").exists():
            train_and_score(whole.keep([*first.speakers, *added]), arguments.out_dir / name)
    asrkit("results", *(arguments.out_dir / name / "decode_test" for name in sets))


if __name__ == "__main__":
    main()
