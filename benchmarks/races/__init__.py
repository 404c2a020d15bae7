"""What the races of peers.py share."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from an4 import ROOT
from measuring import Side

from asrkit.scoring.score import align_all, totals

PEERS = ROOT / "tools" / "peers"
ESPNET_PYTHON = PEERS / "espnet" / "bin" / "python"
ESPNET1 = ESPNET_PYTHON, "-m"
ESPNET2 = ESPNET_PYTHON, ROOT / "benchmarks" / "races" / "in_espnet2.py"
DTYPES = "auto", "float32"  # the first is bfloat16 where the hardware has it
ONE_THREAD = {"OMP_NUM_THREADS": "1"}
# What asrkit asks of glibc by itself. It makes ESPnet1 faster too, at a cost in memory.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**32), "MALLOC_TRIM_THRESHOLD_": str(2**32)}


@dataclass(frozen=True)
class Race:
    title: str
    sides: list[Side]  # asrkit first
    compare: Callable[[], str]  # what the sides have written


def error_rates(said: Mapping[str, str], heard_by_side: Iterable[Mapping[str, str]]) -> str:
    rates = (totals(align_all(said, heard).values())["error_rate"] for heard in heard_by_side)
    return f"WER %: {', '.join(f'{rate:.1f}' for rate in rates)}."
