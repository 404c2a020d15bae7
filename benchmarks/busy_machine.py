"""Default training of the demo's model, alone and beside a process that keeps one core busy."""

import argparse
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from demo_training import DEMO, command
from measuring import Cost, Side, measure, summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path, default=DEMO / "conf" / "train.yaml")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    spinning = {"GOMP_SPINCOUNT": "300000"}  # OpenMP's own default, which asrkit then leaves alone
    sides: dict[str, tuple[bool, dict[str, str]]] = {
        "alone": (False, {}),
        "alone, always spinning": (False, spinning),
        "beside a busy process": (True, {}),
        "beside a busy process, always spinning": (True, spinning),
    }
    costs: dict[str, list[Cost]] = defaultdict(list)
    for name, (is_busy, environment) in [*sides.items()] * arguments.rounds:
        with ExitStack() as stack:
            outdir = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            if is_busy:
                busy = subprocess.Popen([sys.executable, "-c", "while True: pass"])
                stack.callback(stack.enter_context(busy).kill)
            training = command(arguments.config.absolute(), outdir, f"--epochs={arguments.epochs}")
            costs[name].append(measure(Side(name, [training], environment)))
    print(summary(costs), end="")


if __name__ == "__main__":
    main()
