"""Merge and score the data.<job>.json that jobs of asr-recog left. This is score_sclite.sh.

DECODE_DIR gets the same files as from `asrkit decode`, but the hypotheses are scored as they are,
whatever the references' conventions.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asrkit.commands.inference.decode_dir import ReferenceOptions, write_transcripts_and_scores
from asrkit.commands.inputs import Inputs
from asrkit.commands.outputs import Outputs, decode_directory
from asrkit.commands.steps import Step
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError, some
from asrkit.files import remove_output
from asrkit.formats.data_json import read_entries, write_entries
from asrkit.formats.vocabulary import BLANK
from asrkit.provenance.guard import Input
from asrkit.provenance.ledger import Ledger
from asrkit.stored.made_from import Source
from asrkit.stored.scores import SCORE_FILE
from asrkit.text.tokenizers import UnitOptions


@dataclass(frozen=True)
class Arguments:
    decode_dir: Path = positional("The directory that holds the jobs' results.")
    nlsyms: Path | None = option(None, "Symbols not to score, such as <noise>, one a line.")


def _results(directory: Path, settings: Settings) -> Iterator[Input]:
    return directory.glob("data.*.json")


OPTIONS = (Arguments, ReferenceOptions)
OUTPUTS: Outputs = {"decode_dir": decode_directory}
INPUTS: Inputs = {"decode_dir": _results}


def step(settings: Settings, ledger: Ledger) -> Step | None:
    """The scores are of what the jobs decoded with, so those must be as they were."""
    options = settings.get(Arguments)
    results = sorted(options.decode_dir.glob("data.*.json"))
    if not (record := ledger.record_of(results[0]) if results else None):
        return None
    sources = [*record.sources, *(Source("result", path) for path in results)]
    return Step(sources=sources, settings=record.settings)


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    directory, symbols = arguments.decode_dir, UnitOptions(nlsyms=arguments.nlsyms).symbols()
    remove_output(directory / SCORE_FILE)
    entries = _merge(_results_of_jobs(directory))
    write_entries(directory / "data.json", entries)
    for name, entry in entries.items():
        if not entry.get("output") or "rec_token" not in entry["output"][0]:
            raise UserError(f"'{name}' has no hypothesis", where=directory)
        _remove(entry["output"][0], symbols)
    write_transcripts_and_scores(entries, directory, settings.get(ReferenceOptions), as_sclite=True)


def _results_of_jobs(directory: Path) -> list[Path]:
    """A job that failed must not leave a score of the others."""
    if (directory / "data.json").exists() and not any(directory.glob("data.*.json")):
        return [directory / "data.json"]  # as `asrkit decode` leaves it
    traces = [*directory.glob("data.*.json"), *directory.glob("log/decode.*.log")]
    numbers = (re.fullmatch(r"\w+\.(\d+)\.\w+", path.name) for path in traces)
    last = max((int(number[1]) for number in numbers if number), default=1)
    results = [directory / f"data.{job}.json" for job in range(1, last + 1)]
    if missing := [path.name for path in results if not path.exists()]:
        cure = "Run those jobs again, or remove what is left of an earlier run."
        raise UserError(f"has no {some(missing)}", where=directory, cure=cure)
    return results


def _merge(results: Sequence[Path]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for path in results:
        part = read_entries(path)
        if twice := sorted(part.keys() & entries.keys()):
            cure = "Remove what is left of an earlier run with more jobs."
            raise UserError(f"an earlier job also has {some(twice)}", where=path, cure=cure)
        entries |= part
    return dict(sorted(entries.items()))


def _remove(output: dict[str, Any], symbols: Sequence[str]) -> None:
    unscored = {BLANK, *symbols}
    for key in output.keys() & {"token", "rec_token"}:
        output[key] = " ".join(token for token in output[key].split() if token not in unscored)
    for symbol in sorted(symbols, key=len, reverse=True) if "text" in output else ():
        output["text"] = output["text"].replace(symbol, "")
