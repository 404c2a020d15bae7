"""Recognise a set in parallel jobs of asr-recog, and score it if it has transcripts.

Everything after -- goes to asr-recog. DECODE_DIR gets data.json, hyp.txt and ref.txt, sclite's
trn files, the reports result.wrd.txt (words) and result.txt (tokens), and score.json.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app.decode_dir import ReferenceOptions
from asrkit.app.decode_jobs import decode_and_score
from asrkit.app.sharding import JobOptions
from asrkit.config import Settings, positional


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_json: Path = positional("The data.json of the utterances to recognise.")
    decode_dir: Path = positional("The directory that gets the hypotheses and scores.")
    recog_options: tuple[str, ...] = positional("After --: the options of asr-recog.")


OPTIONS = (Arguments, JobOptions, ReferenceOptions)


def run(settings: Settings) -> None:
    arguments, jobs = settings.get(Arguments), settings.get(JobOptions)
    decode_and_score(**vars(arguments), jobs=jobs, references=settings.get(ReferenceOptions))
