"""How well are words learnt that no real training speech has, and that are given only as text?

    python benchmarks/new_words.py DATA WORK WORD... [-- FLAGS OF run.sh]

DATA holds the data directories train, dev and test. Utterances that say one of the words are taken
out of train. Two new recipes are run in WORK on the rest: one with --new-words, and a control
with as many more epochs as make up for the synthetic speech.
"""

import math
import subprocess
import sys
from collections import Counter
from itertools import product
from pathlib import Path

from hot_words import errors_by_kind

from asrkit.files import write_text
from asrkit.formats.datadir import DataDir
from asrkit.formats.tables import read_table, read_transcripts
from asrkit.formats.training_log import Record, read_log
from asrkit.launch.submit import ASRKIT
from asrkit.report.tables import table


def main(data: Path, work: Path, words: set[str], flags: list[str]) -> None:
    train = DataDir.read(data / "train")
    kept = [name for name, text in train.tables["text"].items() if not words & {*text.split()}]
    train.keep(kept).write(work / "train")
    write_text(work / "words.txt", "".join(f"{word}\n" for word in sorted(words)))
    sets = {"--data": work / "train", "--dev-data": data / "dev", "--test-data": data / "test"}
    flags = [*(str(word) for pair in sets.items() for word in pair), *flags]
    spoken, control = work / "spoken", work / "control"
    run_new_recipe(spoken, [*flags, "--new-words", str(work / "words.txt")])
    run_new_recipe(control, [*flags, "--epochs", str(epochs_for_as_much_speech(spoken))])
    rows = [
        [f"{recipe.name}, {part}", *scores(recipe, data / part, words)]
        for recipe, part in product((control, spoken), ("dev", "test"))
    ]
    print(table(["", "updates", "errors on the new words", "on the others"], rows))


def run_new_recipe(recipe: Path, flags: list[str]) -> None:
    subprocess.run([*ASRKIT, "new", recipe], check=True)
    subprocess.run([recipe / "run.sh", *flags], check=True)


def last_record(recipe: Path) -> Record:
    return read_log(recipe / "exp/asr/results/log")[-1]


def epochs_for_as_much_speech(recipe: Path) -> int:
    """Over its recordings alone, as it had with its synthetic speech."""
    frames = read_table(recipe / "data/train_tts/utt2num_frames")
    recorded = sum(int(frames[name]) for name in read_transcripts(recipe / "data/train/text"))
    return math.ceil(last_record(recipe)["epoch"] * sum(map(int, frames.values())) / recorded)


def scores(recipe: Path, part: Path, words: set[str]) -> list[str]:
    (decoded,) = recipe.glob(f"exp/asr/decode_{part.name}_*")
    heard = read_transcripts(decoded / "hyp.txt")
    total, errors = Counter[bool](), Counter[bool]()
    for key, said in read_transcripts(part / "text").items():
        total.update(word in words for word in said.split())
        errors += errors_by_kind(said.split(), heard[key].split(), words)
    updates = last_record(recipe)["iteration"]
    return [str(updates), *(f"{errors[kind]} in {total[kind]}" for kind in (True, False))]


if __name__ == "__main__":
    own_words = sys.argv[1 : [*sys.argv, "--"].index("--")]
    if len(own_words) < 3:
        sys.exit(__doc__)
    data_path, work_path = (Path(word).resolve() for word in own_words[:2])
    main(data_path, work_path, {*own_words[2:]}, sys.argv[len(own_words) + 2 :])
