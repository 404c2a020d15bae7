"""Kill a run with SIGKILL at 20 random moments, and compare its weights with an unbroken run's.

python benchmarks/kill_and_resume.py EMPTY_DIR
"""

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

KILLS, EPOCHS = 20, 10
FLAGS = [
    *("--accum-grad=2", "--grad-noise=true", "--grad-noise-eta=0.01", "--n-iter-processes=1"),
    *("--save-interval-iters=2", f"--epochs={EPOCHS}", "--threads=1"),
]


def kill_after(seconds: float, outdir: Path) -> None:
    """The seconds count from when training is under way, so that no kill only hits the imports."""
    argv = command("small.yaml", outdir, *FLAGS)
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True, start_new_session=True) as run:
        assert run.stderr is not None
        next(line for line in run.stderr if line.startswith(("resumed from", "gradients of")))
        time.sleep(seconds)
        os.killpg(run.pid, signal.SIGKILL)
    if run.returncode != -signal.SIGKILL:
        sys.exit(f"the run had already ended, with status {run.returncode}")


def main(work: Path) -> None:
    whole, killed, rng = work / "whole", work / "killed", random.Random(0)
    subprocess.run(command("small.yaml", whole, *FLAGS), check=True, stderr=subprocess.DEVNULL)
    longest_wait = 1.6 * last_record(whole)["elapsed_time"] / KILLS
    for kill in range(1, KILLS + 1):
        kill_after(rng.uniform(0, longest_wait), killed)
        saved = last_record(killed)["iteration"] if (killed / "log").exists() else 0
        print(
            f"kill {kill}: {saved} of {last_record(whole)['iteration']} updates saved", flush=True
        )
    subprocess.run(command("small.yaml", killed, *FLAGS), check=True, stderr=subprocess.DEVNULL)
    ours, theirs = (load_weights(outdir / f"snapshot.ep.{EPOCHS}") for outdir in (killed, whole))
    if different := [name for name in theirs if not torch.equal(ours[name], theirs[name])]:
        sys.exit(f"these tensors differ: {different}")
    print(f"all {len(theirs)} tensors are bit-identical")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
