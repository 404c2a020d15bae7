"""sclite's trn files, whose lines are `<words> (<speaker>-<utterance>)`."""

import re
from collections.abc import Mapping
from pathlib import Path

from asrkit.errors import UserError, some
from asrkit.files import stream_lines, write_text
from asrkit.formats.data_json import read_entries
from asrkit.formats.vocabulary import END
from asrkit.report.scores import result_file
from asrkit.scoring.score import align_all, summarize


def write_trn(path: Path, texts: Mapping[str, str], speakers: Mapping[str, str]) -> None:
    lines = (
        f"{text} ({speakers[name].replace('-', '_')}-{name})\n" for name, text in texts.items()
    )
    write_text(path, "".join(lines))


def write_tokens_as_trn(results: Path, references: Path, hypotheses: Path) -> None:
    entries = read_entries(results)
    speakers = {name: entry.get("utt2spk", name) for name, entry in entries.items()}
    best = {name: (entry.get("output") or [{}])[0] for name, entry in entries.items()}
    for path, key in ((references, "token"), (hypotheses, "rec_token")):
        if lacking := [name for name, output in best.items() if key not in output]:
            raise UserError(f"has no '{key}' for {some(lacking)}", where=results)
        tokens = {name: output[key].removesuffix(END).strip() for name, output in best.items()}
        write_trn(path, tokens, speakers)


def trn_report(references: Path, hypotheses: Path, case_sensitive: bool) -> str:
    """As in sclite, the utterances that have a hypothesis are the ones that are scored."""
    said, found = _read_trn(references), _read_trn(hypotheses)
    if stray := sorted(found.keys() - said.keys()):
        raise UserError(f"has no reference for {some(stray)}", where=references)
    aligned = align_all({name: said[name] for name in found}, found, "word", case_sensitive)
    speakers = {name: name.split("-" if "-" in name else "_")[0] for name in aligned}
    return result_file(summarize(aligned, speakers), "Error rate", aligned)


def _read_trn(path: Path) -> dict[str, str]:
    texts = {}
    for number, line in enumerate(stream_lines(path), 1):
        if parts := re.fullmatch(r"(.*)\(([^()]+)\)\s*", line):
            texts[parts[2]] = parts[1]
        elif line.strip():
            raise UserError("expected '<words> (<id>)'", where=f"{path}:{number}")
    return texts
