"""What share of a training step is not the network's or the optimiser's arithmetic.

The share is all the rest: waiting for data, counting, the norm, clipping, gradient noise, the EMA
teacher and logging. It is taken over the second epoch of two models, with noise and a teacher on.
"""

import json
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from an4 import ROOT, An4, parser

from asrkit.launch.submit import ASRKIT

RECIPE = ROOT / "egs" / "an4" / "asr1"
ARITHMETIC = "forward and backward", "optimiser"
EVERYTHING = "--grad-noise=true", "--ema-decay=0.99"


def recipe_data(corpus: Path) -> list[str]:
    """Make the recipe's own features and words, and return the flags that name them."""
    stages = [f"{RECIPE}/run.sh", "--stop-stage", "2", "--datadir", str(corpus.resolve().parent)]
    subprocess.run(stages, check=True, stdout=sys.stderr)
    train, dev = (RECIPE / "dump" / name / "deltafalse/data_word.json" for name in ("train", "dev"))
    words = RECIPE / "data" / "lang_word" / "train_units.txt"
    return [f"--train-json={train}", f"--valid-json={dev}", f"--dict={words}"]


def share(an4: An4, preprocess: Path, flags: Sequence[str]) -> str:
    shutil.rmtree(outdir := an4.directory / "share", ignore_errors=True)
    command = [
        *(*ASRKIT, "asr-train", f"--updater={ROOT}/benchmarks/timed_updater.py:TimedUpdater"),
        *an4.training_flags(preprocess.with_name("train.yaml"), preprocess, outdir),
        *("--epochs=2", *EVERYTHING, *flags),
    ]
    seconds = json.loads(subprocess.check_output(command))
    whole = sum(seconds.values())
    own = {part: 100 * taken / whole for part, taken in seconds.items() if part not in ARITHMETIC}
    parts = "; ".join(f"{part} {percent:.1f}" for part, percent in own.items())
    return f"{sum(own.values()):.1f} % of {whole:.1f} s ({parts})"


def main() -> None:
    arguments = parser(__doc__).parse_args()
    an4 = An4.prepared(arguments)
    clean, data = RECIPE / "conf" / "specaug_clean.yaml", recipe_data(arguments.corpus)
    for name, preprocess, flags in (
        ("ESPnet1's Conformer", an4.conformer / "specaug.yaml", []),
        ("The recipe's model", clean, data),
        ("The same with a loader process", clean, [*data, "--n-iter-processes=1"]),
    ):
        print(f"{name}: {share(an4, preprocess, flags)}", flush=True)


if __name__ == "__main__":
    main()
