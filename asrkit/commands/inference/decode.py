"""Recognise a set in parallel jobs of asr-recog, and score it if it has transcripts.

Everything after -- goes to asr-recog. DECODE_DIR gets data.json, hyp.txt and ref.txt, sclite's
trn files, the reports result.wrd.txt (words) and result.txt (tokens), and score.json.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.agreement import DecodingFiles
from asrkit.commands.inference.decode_dir import ReferenceOptions
from asrkit.commands.inference.decode_jobs import decode_and_score
from asrkit.commands.inputs import Inputs, as_found
from asrkit.commands.outputs import Outputs, decode_directory
from asrkit.commands.sharding import JobOptions
from asrkit.commands.steps import (
    Step,
    recognition_step,
)
from asrkit.config import Settings, positional
from asrkit.provenance.guard import Input, Output
from asrkit.provenance.ledger import Ledger
from asrkit.stored.scores import SCORE_FILE


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_json: Path = positional("The data.json of the utterances to recognise.")
    decode_dir: Path = positional("The directory that gets the hypotheses and scores.")
    recog_options: tuple[str, ...] = positional("After --: the options of asr-recog.")


def _results(directory: Path, settings: Settings) -> list[Output]:
    jobs = range(1, settings.get(JobOptions).nj + 1)
    results = (directory / f"data.{job}.json" for job in jobs)
    return [*decode_directory(directory, settings), *results]


def _named_file(word: Path, settings: Settings) -> Iterator[Input]:
    path = Path(re.sub(r"^--[\w-]+=", "", str(word)))
    if os.path.isfile(path):
        yield from as_found(path, settings)


OPTIONS = (Arguments, JobOptions, ReferenceOptions)
OUTPUTS: Outputs = {"decode_dir": _results}
INPUTS: Inputs = {"recog_options": _named_file}


def step(settings: Settings, ledger: Ledger) -> Step:
    options = settings.get(Arguments)
    recog = Settings.from_command_line(options.recog_options, [DecodingFiles])
    return recognition_step(options.decode_dir / SCORE_FILE, options.data_json, recog, ledger)


def run(settings: Settings) -> None:
    arguments, jobs = settings.get(Arguments), settings.get(JobOptions)
    decode_and_score(**vars(arguments), jobs=jobs, references=settings.get(ReferenceOptions))
