"""Merge and score the data.<job>.json that jobs of asr-recog left. This is score_sclite.sh.

DECODE_DIR gets the same files as from `asrkit decode`, but the hypotheses are scored as they are,
whatever the references' conventions.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.inference.decode_dir import ReferenceOptions
from asrkit.commands.inference.decode_jobs import gather_and_score
from asrkit.commands.inputs import Inputs
from asrkit.commands.outputs import Outputs, decode_directory
from asrkit.commands.steps import (
    Step,
)
from asrkit.config import Settings, option, positional
from asrkit.provenance.guard import Input
from asrkit.provenance.ledger import Ledger
from asrkit.stored.made_from import Source
from asrkit.stored.scores import SCORE_FILE
from asrkit.text.tokenizers import UnitOptions


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    decode_dir: Path = positional("The directory that holds the jobs' results.")
    nlsyms: Path | None = option(None, "Symbols not to score, such as <noise>, one a line.")


def _results(directory: Path, settings: Settings) -> Iterator[Input]:
    return directory.glob("data.*.json")


OPTIONS = (Arguments, ReferenceOptions)
OUTPUTS: Outputs = {"decode_dir": decode_directory}
INPUTS: Inputs = {"decode_dir": _results}


def step(settings: Settings, ledger: Ledger) -> Step:
    """The scores are of what the jobs decoded with, so those must be as they were."""
    options = settings.get(Arguments)
    results = sorted(options.decode_dir.glob("data.*.json"))
    if not (record := ledger.record_of(results[0]) if results else None):
        return Step([], [])
    sources = [*record.sources, *(Source("result", path) for path in results)]
    return Step([options.decode_dir / SCORE_FILE], sources, record.settings)


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    symbols = UnitOptions(nlsyms=arguments.nlsyms).symbols()
    gather_and_score(arguments.decode_dir, symbols, settings.get(ReferenceOptions))
