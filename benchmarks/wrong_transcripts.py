"""Spoil 2 % of a corpus's transcripts, and count those that `asrkit review` ranks in its top 4 %.

A third are swapped in pairs, a third cut short, and a third given another utterance's sentence. The
model is trained on the spoilt transcripts, by the defaults of `asrkit new`, as a user's would be.
"""

import argparse
import random
import subprocess
from pathlib import Path

from asrkit.formats.datadir import DataDir
from asrkit.formats.tables import read_table
from asrkit.report.tables import table

SPOILT, SHOWN = 0.02, 0.04


def spoil(texts: dict[str, str], seed: int) -> dict[str, dict[str, str]]:
    """Return the wrong transcripts of each kind."""
    rng, pairs = random.Random(seed), round(SPOILT * len(texts) / 6)
    names = rng.sample(sorted(texts), len(texts))
    swapped, wrong, rest = names[: 2 * pairs], names[2 * pairs : 4 * pairs], names[4 * pairs :]
    words = {name: texts[name].split() for name in rest if " " in texts[name]}
    return {
        "swapped": {name: texts[swapped[n ^ 1]] for n, name in enumerate(swapped)},
        "a wrong sentence": {name: texts[rng.choice(rest)] for name in wrong},
        "cut short": {
            name: " ".join(words[name][: rng.randrange(1, len(words[name]))])
            for name in [*words][: 2 * pairs]
        },
    }


def run(*words: object) -> None:
    subprocess.run([*map(str, words)], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "dev", "test", "out_dir"):
        parser.add_argument(name, type=lambda name: Path(name).absolute())
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    data, out_dir = DataDir.read(arguments.train), arguments.out_dir
    kinds = spoil(texts := dict(data.tables["text"]), arguments.seed)
    kinds["all"] = {name: text for kind in kinds.values() for name, text in kind.items()}
    data.with_tables({"text": texts | kinds["all"]}).write(spoilt := out_dir / "spoilt")
    if not (model := out_dir / "recipe/exp/fine_tuned/model").exists():
        run("asrkit", "new", out_dir / "recipe", "--pretrained", "openai/whisper-base")
        held_out = "--dev-data", arguments.dev, "--test-data", arguments.test
        run(out_dir / "recipe/run.sh", "--data", spoilt, *held_out)
    run("asrkit", "review", "--model", model, spoilt, out_dir / "review")
    scores = read_table(out_dir / "review/ranking.txt")
    top = sorted(scores, key=lambda name: -float(scores[name]))[: round(SHOWN * len(scores))]
    rows = [[kind, str(len(each)), str(len(each.keys() & top))] for kind, each in kinds.items()]
    print(table(["", "transcripts", f"in the top {len(top)} of {len(scores)}"], rows))


if __name__ == "__main__":
    main()
