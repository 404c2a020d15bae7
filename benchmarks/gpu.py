"""For whoever has a GPU: its tests, and one round of the races on it, within ten minutes.

Other flags go to peers.py, which says what the races need.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]


def outcome(command: list[str], seconds: float) -> str:
    with subprocess.Popen([sys.executable, *command], cwd=ROOT, start_new_session=True) as process:
        try:
            return "failed" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            return "out of time"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    flags.add_argument("--minutes", type=float, default=10, help="after which it stops")
    arguments, for_races = flags.parse_known_args()
    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} finds no GPU.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    race = ["benchmarks/peers.py", "--device=cuda", "--repeats=1", *for_races]
    steps = {
        "the tests": ["-m", "pytest", "-q", "-m", "gpu", "--numprocesses=auto", "--maxprocesses=4"],
        "the Conformer's race": [*race, "conformer"],
        "the race of decoding": [*race, "decoding"],
    }
    end = time.monotonic() + 60 * arguments.minutes
    found = {name: outcome(command, end - time.monotonic()) for name, command in steps.items()}
    print("".join(f"\n{name}: {result}" for name, result in found.items()))
    sys.exit(any(result != "passed" for result in found.values()))


if __name__ == "__main__":
    main()
