"""Compare hypotheses with references, counting errors as sclite does.

Both files are in Kaldi's text format. The report has the totals with a bootstrap interval, then
each speaker's totals, then the alignments.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from asrkit.config import Settings, option
from asrkit.errors import UserError, some
from asrkit.formats.tables import read_table
from asrkit.report.scores import full_report
from asrkit.scoring.score import Aligned, align_all, paired_bootstrap, summarize
from asrkit.text.normalize import Normalization, NormalizationOptions


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    ref: Path = option(help="The references.")
    hyp: Path = option(help="The hypotheses.")
    baseline: Path | None = option(None, "Other hypotheses, to compare with by a paired bootstrap.")
    unit: Literal["word", "char"] = option("word", "What to count. Spaces are not characters.")
    json: bool = option(False, "Print JSON instead of the report.")
    utt2spk: Path | None = option(None, "The speakers; without it, each id up to its first - or _.")
    case_sensitive: bool = option(False, "Count a difference of case as an error.")
    missing: Literal["refuse", "delete"] = option(
        "refuse", "What to do with a reference that has no hypothesis: delete counts all its words."
    )


OPTIONS = (Arguments, NormalizationOptions)


def run(settings: Settings) -> None:
    arguments, normalize = settings.get(Arguments), settings.get(NormalizationOptions).build()
    references = _read(arguments.ref, normalize)
    aligned = _align(references, arguments.hyp, normalize, arguments)
    summary = summarize(aligned, _speakers(references, arguments.utt2spk))
    if arguments.baseline:
        summary["paired"] = paired_bootstrap(
            aligned, _align(references, arguments.baseline, normalize, arguments)
        )
    if arguments.json:
        alignments = {name: vars(each) for name, each in aligned.items()}
        content = {"unit": arguments.unit, **summary, "alignments": alignments}
        print(json.dumps(content, ensure_ascii=False))
    else:
        print(full_report(summary, "WER" if arguments.unit == "word" else "CER", aligned), end="")


def _read(path: Path, normalize: Normalization) -> dict[str, str]:
    return {name: normalize(text) for name, text in read_table(path).items()}


def _align(
    references: dict[str, str], path: Path, normalize: Normalization, arguments: Arguments
) -> dict[str, Aligned]:
    hypotheses = _read(path, normalize)
    if stray := sorted(hypotheses.keys() - references.keys()):
        cause = f"{len(stray)} utterances are not in {arguments.ref} ({some(stray)})"
        raise UserError(cause, where=path, cure="Give the matching reference.")
    if (absent := sorted(references.keys() - hypotheses.keys())) and arguments.missing == "refuse":
        cause = f"{len(absent)} of {len(references)} utterances are missing ({some(absent)})"
        cure = "Decode them, or count them as deletions with --missing delete."
        raise UserError(cause, where=path, cure=cure)
    return align_all(references, hypotheses, arguments.unit, arguments.case_sensitive)


def _speakers(utterances: Iterable[str], utt2spk: Path | None) -> dict[str, str]:
    if utt2spk is None:
        return {name: name.split("-" if "-" in name else "_")[0] for name in utterances}
    speakers = read_table(utt2spk)
    if absent := [name for name in utterances if name not in speakers]:
        raise UserError(f"has no speaker for {some(absent)}", where=utt2spk)
    return speakers
