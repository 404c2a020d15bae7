"""Does each precision, gradient noise and Admin train as it should? Prints the final dev losses.

    python benchmarks/updater_study.py WORK_DIR

Runs that are complete in WORK_DIR are not repeated.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from demo_training import command, last_record

from asrkit.formats.training_log import Record
from asrkit.machine.runtime import usable_cores
from asrkit.report.tables import table

SMALL = {
    "float32": [],
    "float32, seed 2": ["--seed=2"],
    "float32, seed 3": ["--seed=3"],
    "bfloat16": ["--train-dtype=bfloat16"],
    "O1": ["--train-dtype=O1"],
    "O2": ["--train-dtype=O2"],
    "noise, eta 0.0001": ["--grad-noise=true", "--grad-noise-eta=0.0001"],
    "noise, eta 0.001": ["--grad-noise=true", "--grad-noise-eta=0.001"],
}
DEEP = {"default initialisation": [], "Admin": ["--transformer-init=adaptive-profiling"]}


def compare(config: str, runs: dict[str, list[str]], work: Path) -> str:
    """Train each run, and set its loss against the first one's."""

    def train(name: str) -> Record:
        outdir = work / name.replace(",", "").replace(" ", "_")
        subprocess.run(command(config, outdir, "--threads=1", *runs[name]), check=True)
        return last_record(outdir)

    with ThreadPoolExecutor(usable_cores()) as pool:  # models this small gain nothing from threads
        records = dict(zip(runs, pool.map(train, runs), strict=True))
    first = next(iter(records.values()))["validation/main/loss"]
    rows = [
        [name, f"{(loss := r['validation/main/loss']):.3f}", f"{loss / first:.2f}", r["skipped"]]
        for name, r in records.items()
    ]
    return table(["run", "dev loss", "ratio", "skipped windows"], rows)


if __name__ == "__main__":
    for config, runs in (("small.yaml", SMALL), ("deep_post_norm.yaml", DEEP)):
        print(config, compare(config, runs, Path(sys.argv[1])), sep="\n\n", flush=True)
