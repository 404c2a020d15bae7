"""Kill a run with SIGKILL at random moments, and compare its weights with an unbroken run's.

Any other flags, such as --updater, go to asr-train.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import torch
from demo_training import command, last_record

from asrkit.weights.files import load_weights

FLAGS = [
    *("--accum-grad=2", "--grad-noise=true", "--grad-noise-eta=0.01", "--n-iter-processes=1"),
    *("--save-interval-iters=2", "--threads=1"),
]


def kill_after(seconds: float, argv: list[str]) -> None:
    """The seconds count from when training is under way, so that no kill only hits the imports."""
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True, start_new_session=True) as run:
        assert run.stderr is not None
        next(line for line in run.stderr if line.startswith(("resumed from", "gradients of")))
        time.sleep(seconds)
        os.killpg(run.pid, signal.SIGKILL)
    if run.returncode != -signal.SIGKILL:
        sys.exit(f"the run had already ended, with status {run.returncode}")


def main(work: Path, kills: int, epochs: int, more_flags: list[str]) -> None:
    flags = [*FLAGS, f"--epochs={epochs}", *more_flags]
    whole, killed, rng = work / "whole", work / "killed", random.Random(0)
    subprocess.run(command("small.yaml", whole, *flags), check=True, stderr=subprocess.DEVNULL)
    longest_wait = 1.6 * last_record(whole)["elapsed_time"] / kills
    for kill in range(1, kills + 1):
        kill_after(rng.uniform(0, longest_wait), command("small.yaml", killed, *flags))
        saved = last_record(killed)["iteration"] if (killed / "log").exists() else 0
        print(
            f"kill {kill}: {saved} of {last_record(whole)['iteration']} updates saved", flush=True
        )
    subprocess.run(command("small.yaml", killed, *flags), check=True, stderr=subprocess.DEVNULL)
    ours, theirs = (load_weights(outdir / f"snapshot.ep.{epochs}") for outdir in (killed, whole))
    if different := [name for name in theirs if not torch.equal(ours[name], theirs[name])]:
        sys.exit(f"these tensors differ: {different}")
    print(f"all {len(theirs)} tensors are bit-identical")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("empty_dir", type=Path)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--epochs", type=int, default=10)
    arguments, others = parser.parse_known_args()
    main(arguments.empty_dir, arguments.kills, arguments.epochs, others)
