"""Recognise a set in parallel jobs of asr-recog, and score it if it has transcripts.

Everything after -- goes to asr-recog. DECODE_DIR gets data.json, hyp.txt and ref.txt, sclite's
trn files, the reports result.wrd.txt (words) and result.txt (tokens), and score.json.
"""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asrkit.bin.wiring.sharding import JobOptions
from asrkit.config import Settings, positional
from asrkit.files import write_json, write_text
from asrkit.formats.data_json import read_data_json, read_entries, write_data_json, write_entries
from asrkit.formats.decoded import SCORE_FILE, SCORE_VERSION
from asrkit.formats.tables import normalize_text, write_table
from asrkit.formats.versions import VERSION_KEY
from asrkit.formats.vocabulary import END
from asrkit.launch.submit import ASRKIT, balanced_shards, run_array
from asrkit.report.scores import full_report, headline
from asrkit.scoring.score import align_all, summarize
from asrkit.text.tokenizers import joiner_for

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_json: Path = positional("The utterances.")
    decode_dir: Path = positional("Gets the results.")
    recog_options: tuple[str, ...] = positional("After --: the options of asr-recog.")


OPTIONS = (Arguments, JobOptions)


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    directory = arguments.decode_dir
    entries = _recognize(arguments, settings.get(JobOptions))
    (directory / SCORE_FILE).unlink(missing_ok=True)
    write_entries(directory / "data.json", entries)
    write_transcripts_and_scores(entries, directory)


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


def write_transcripts_and_scores(entries: Mapping[str, Any], directory: Path) -> None:
    best = {name: entry["output"][0] for name, entry in entries.items()}
    speakers = {name: entry["utt2spk"] for name, entry in entries.items()}
    tokens = {name: output["rec_token"].removesuffix(END).strip() for name, output in best.items()}
    examples = [(out["token"].split(), out["text"]) for out in best.values() if "text" in out]
    join = joiner_for({token for spelt in tokens.values() for token in spelt.split()}, examples)
    hypotheses = {name: join(spelt.split()) for name, spelt in tokens.items()}
    write_table(directory / "hyp.txt", hypotheses)
    if not all("text" in output for output in best.values()):
        logger.info("%s: there are no references to score against", directory)
        return
    references = {name: normalize_text(output["text"]) for name, output in best.items()}
    write_table(directory / "ref.txt", references)

    def report(suffix: str, name: str, ref: dict[str, str], hyp: dict[str, str]) -> dict[str, Any]:
        for side, texts in (("ref", ref), ("hyp", hyp)):
            lines = (f"{text} ({speakers[u].replace('-', '_')}-{u})\n" for u, text in texts.items())
            write_text(directory / f"{side}{suffix}.trn", "".join(lines))
        aligned = align_all(ref, hyp)
        summary = summarize(aligned, speakers)
        write_text(directory / f"result{suffix}.txt", full_report(summary, name, aligned))
        return summary

    report("", "Token error rate", {name: output["token"] for name, output in best.items()}, tokens)
    words = report(".wrd", "WER", references, hypotheses)
    characters = summarize(align_all(references, hypotheses, unit="char"), speakers)
    write_json(
        directory / SCORE_FILE, {VERSION_KEY: SCORE_VERSION, "word": words, "char": characters}
    )
    logger.info("%s: %s", directory.name, headline(words, "WER").strip())
