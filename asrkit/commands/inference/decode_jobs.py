"""Recognising a set in parallel jobs of asr-recog, and merging what such jobs leave."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from asrkit.commands.inference.decode_dir import ReferenceOptions, write_transcripts_and_scores
from asrkit.commands.sharding import JobOptions
from asrkit.errors import UserError, some
from asrkit.files import remove_output
from asrkit.formats.data_json import read_data_json, read_entries, write_data_json, write_entries
from asrkit.formats.vocabulary import BLANK
from asrkit.launch.submit import ASRKIT, balanced_shards, run_array
from asrkit.stored.scores import SCORE_FILE


def decode_and_score(
    data_json: Path,
    decode_dir: Path,
    recog_options: Sequence[str],
    jobs: JobOptions,
    references: ReferenceOptions,
) -> None:
    entries = _recognize(data_json, decode_dir, recog_options, jobs)
    remove_output(decode_dir / SCORE_FILE)
    write_entries(decode_dir / "data.json", entries)
    write_transcripts_and_scores(entries, decode_dir, references)


def gather_and_score(directory: Path, symbols: Sequence[str], references: ReferenceOptions) -> None:
    remove_output(directory / SCORE_FILE)
    entries = _merge(_results(directory))
    write_entries(directory / "data.json", entries)
    for name, entry in entries.items():
        if not entry.get("output") or "rec_token" not in entry["output"][0]:
            raise UserError(f"'{name}' has no hypothesis", where=directory)
        _remove(entry["output"][0], symbols)
    write_transcripts_and_scores(entries, directory, references, as_sclite=True)


def _recognize(
    source: Path, directory: Path, recog_options: Sequence[str], options: JobOptions
) -> dict[str, Any]:
    utterances = read_data_json(source)
    jobs = min(options.nj, len(utterances))

    def part(job: object) -> Path:
        return directory / f"split{jobs}utt" / f"{source.stem}.{job}.json"

    def result(job: object) -> Path:
        return directory / f"data.{job}.json"

    for job, indices in enumerate(balanced_shards([u.frames for u in utterances], jobs), 1):
        write_data_json(part(job), (utterances[index] for index in indices))
    named_files = (Path(re.sub(r"^--[\w-]+=", "", word)) for word in recog_options)
    recog = [*ASRKIT, "asr-recog", *recog_options]
    run_array(
        options.cmd,
        jobs,
        log=lambda job: directory / "log" / f"decode.{job}.log",
        command=lambda job: [*recog, f"--recog-json={part(job)}", f"--result-label={result(job)}"],
        inputs=[source, *named_files],
    )
    results = (read_entries(result(job)) for job in range(1, jobs + 1))
    return {name: entry for entries in results for name, entry in entries.items()}


def _results(directory: Path) -> list[Path]:
    """A job that failed must not leave a score of the others."""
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
