"""Recognise a set in parallel jobs of asr-recog, and score it if it has transcripts.

Everything after -- goes to asr-recog. DECODE_DIR gets data.json, hyp.txt and ref.txt, sclite's
trn files, the reports result.wrd.txt (words) and result.txt (tokens), and score.json.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asrkit.app.decode_dir import ReferenceOptions, write_transcripts_and_scores
from asrkit.app.sharding import JobOptions
from asrkit.config import Settings, positional
from asrkit.formats.data_json import read_data_json, read_entries, write_data_json, write_entries
from asrkit.launch.submit import ASRKIT, balanced_shards, run_array
from asrkit.stored.scores import SCORE_FILE


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_json: Path = positional("The utterances.")
    decode_dir: Path = positional("Gets the results.")
    recog_options: tuple[str, ...] = positional("After --: the options of asr-recog.")


OPTIONS = (Arguments, JobOptions, ReferenceOptions)


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    directory = arguments.decode_dir
    entries = _recognize(arguments, settings.get(JobOptions))
    (directory / SCORE_FILE).unlink(missing_ok=True)
    write_entries(directory / "data.json", entries)
    write_transcripts_and_scores(entries, directory, settings.get(ReferenceOptions))


def _recognize(arguments: Arguments, options: JobOptions) -> dict[str, Any]:
    source, directory = arguments.data_json, arguments.decode_dir
    utterances = read_data_json(source)
    jobs = min(options.nj, len(utterances))

    def part(job: object) -> Path:
        return directory / f"split{jobs}utt" / f"{source.stem}.{job}.json"

    def result(job: object) -> Path:
        return directory / f"data.{job}.json"

    for job, indices in enumerate(balanced_shards([u.frames for u in utterances], jobs), 1):
        write_data_json(part(job), (utterances[index] for index in indices))
    named_files = (Path(re.sub(r"^--[\w-]+=", "", word)) for word in arguments.recog_options)
    recog = [*ASRKIT, "asr-recog", *arguments.recog_options]
    run_array(
        options.cmd,
        jobs,
        log=lambda job: directory / "log" / f"decode.{job}.log",
        command=lambda job: [*recog, f"--recog-json={part(job)}", f"--result-label={result(job)}"],
        inputs=[source, *named_files],
    )
    results = (read_entries(result(job)) for job in range(1, jobs + 1))
    return {name: entry for entries in results for name, entry in entries.items()}
