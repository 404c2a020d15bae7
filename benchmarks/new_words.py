"""How well are words learnt that no real training speech has, and that are given only as text?

    python benchmarks/new_words.py DATA WORK WORD... [-- FLAGS OF run.sh]

DATA holds the data directories train, dev and test. Utterances that say one of the words are taken
out of train. Two new recipes are run in WORK on the rest, one of them with --new-words.
"""

import subprocess
import sys
from collections import Counter
from pathlib import Path

from hot_words import errors_by_kind

from asrkit.files import write_text
from asrkit.formats.datadir import DataDir
from asrkit.formats.tables import read_transcripts
from asrkit.launch.submit import ASRKIT
from asrkit.report.tables import table


def main(data: Path, work: Path, words: set[str], flags: list[str]) -> None:
    train = DataDir.read(data / "train")
    kept = [name for name, text in train.tables["text"].items() if not words & {*text.split()}]
    train.keep(kept).write(work / "train")
    write_text(work / "words.txt", "".join(f"{word}\n" for word in sorted(words)))
    sets = {"--data": work / "train", "--dev-data": data / "dev", "--test-data": data / "test"}
    flags = [*(str(word) for pair in sets.items() for word in pair), *flags]
    rows = []
    for name, own in {"control": [], "spoken": ["--new-words", str(work / "words.txt")]}.items():
        subprocess.run([*ASRKIT, "new", work / name], check=True)
        subprocess.run([work / name / "run.sh", *flags, *own], check=True)
        for part in ("dev", "test"):
            (decoded,) = (work / name).glob(f"exp/*/decode_{part}_*")
            heard = read_transcripts(decoded / "hyp.txt")
            total, errors = Counter[bool](), Counter[bool]()
            for key, said in read_transcripts(data / part / "text").items():
                total.update(word in words for word in said.split())
                errors += errors_by_kind(said.split(), heard[key].split(), words)
            rows.append([f"{name}, {part}", *(f"{errors[k]} in {total[k]}" for k in (True, False))])
    print(table(["", "errors on the new words", "on the others"], rows))


if __name__ == "__main__":
    own_words = sys.argv[1 : [*sys.argv, "--"].index("--")]
    if len(own_words) < 3:
        sys.exit(__doc__)
    data_path, work_path = (Path(word).resolve() for word in own_words[:2])
    main(data_path, work_path, {*own_words[2:]}, sys.argv[len(own_words) + 2 :])
