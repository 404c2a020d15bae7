"""What share of a training step is not the network's or the optimiser's arithmetic.

The share is all the rest: waiting for data, counting, the norm, clipping, gradient noise, the EMA
teacher and logging. It is taken over the second epoch of two models, with noise and a teacher on.
"""

import json
import shutil
import subprocess
from pathlib import Path

from an4 import ROOT, An4, parser

from asrkit.launch.submit import ASRKIT

RECIPE = ROOT / "egs" / "an4" / "asr1" / "conf"
ARITHMETIC = "forward and backward", "optimiser"


def shares(an4: An4, configs: Path) -> dict[str, float]:
    shutil.rmtree(outdir := an4.directory / "share", ignore_errors=True)
    command = [
        *(*ASRKIT, "asr-train", f"--updater={ROOT}/benchmarks/timed_updater.py:TimedUpdater"),
        *an4.training_flags(configs / "train.yaml", configs / "specaug.yaml", outdir),
        *("--epochs=2", "--grad-noise=true", "--ema-decay=0.99"),
    ]
    seconds = json.loads(subprocess.check_output(command))
    return {part: 100 * taken / sum(seconds.values()) for part, taken in seconds.items()}


def main() -> None:
    an4 = An4.prepared(parser(__doc__).parse_args())
    for name, configs in ("ESPnet1's Conformer", an4.conformer), ("the AN4 recipe's", RECIPE):
        own = {
            part: share for part, share in shares(an4, configs).items() if part not in ARITHMETIC
        }
        parts = "; ".join(f"{part} {share:.1f}" for part, share in own.items())
        print(f"{name}: {sum(own.values()):.1f} % ({parts})", flush=True)


if __name__ == "__main__":
    main()
