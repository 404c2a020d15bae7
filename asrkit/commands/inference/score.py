"""Compare hypotheses with references, counting errors as sclite does.

Both files are in Kaldi's text format. The report has the totals with a bootstrap interval, then
each speaker's totals, then the alignments.
"""

import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from asrkit.commands.outputs import Outputs
from asrkit.config import Settings, option
from asrkit.errors import UserError, some
from asrkit.formats.spacing import leading_unit
from asrkit.formats.tables import read_table
from asrkit.report.scores import MEASURES, full_report, headline
from asrkit.scoring.conventions import in_conventions_of
from asrkit.scoring.score import Aligned, align_all, paired_bootstrap, speakers_in_ids, summarize
from asrkit.text.normalize import Normalization, NormalizationOptions

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    ref: Path = option(help="The reference transcripts, in Kaldi's text format.")
    hyp: Path = option(help="The hypotheses, in Kaldi's text format.")
    baseline: Path | None = option(None, "Other hypotheses, to compare with by a paired bootstrap.")
    unit: Literal["word", "char"] = option(
        "word",
        "Count word errors (WER), or character errors (CER). A space between words is a character, "
        "except in scripts that are written without.",
    )
    json: bool = option(False, "Print JSON instead of the report.")
    utt2spk: Path | None = option(
        None, "Each utterance's speaker; if not given, its id up to the first - or _."
    )
    case_sensitive: bool = option(False, "Count a difference of case as an error.")
    missing: Literal["refuse", "delete"] = option(
        "refuse", "What to do with a reference that has no hypothesis: delete counts all its words."
    )


OPTIONS = (Arguments, NormalizationOptions)
OUTPUTS: Outputs = {}


def run(settings: Settings) -> None:
    options, normalize = settings.get(Arguments), settings.get(NormalizationOptions).build()
    normalize = Normalization.of_directory(options.ref.parent).conventions + normalize
    references = _read(options.ref, normalize)
    speakers = _speakers(references, options.utt2spk)

    def align(hypotheses: dict[str, str], unit: str = options.unit) -> dict[str, Aligned]:
        return align_all(references, hypotheses, unit, options.case_sensitive, normalize.language)

    hypotheses = _read_hypotheses(options.hyp, references, normalize, options)
    summary = summarize(aligned := align(hypotheses), speakers)
    if options.baseline:
        baseline = _read_hypotheses(options.baseline, references, normalize, options)
        summary["paired"] = paired_bootstrap(aligned, align(baseline))
    if options.json:
        alignments = {name: vars(each) for name, each in aligned.items()}
        content = {"unit": options.unit, **summary, "alignments": alignments}
        print(json.dumps(content, ensure_ascii=False))
        return
    if options.unit == "word" and leading_unit(references.values()) == "char":
        print(headline(summarize(align(hypotheses, "char"), speakers), "CER"), end="")
    print(full_report(summary, MEASURES[options.unit], aligned), end="")


def _read(path: Path, normalize: Normalization) -> dict[str, str]:
    return {name: normalize(text) for name, text in read_table(path).items()}


def _read_hypotheses(
    path: Path, references: dict[str, str], normalize: Normalization, options: Arguments
) -> dict[str, str]:
    """Read hypotheses. Without --normalize they stay as they are, to give sclite's counts."""
    hypotheses = _read(path, normalize)
    if stray := sorted(hypotheses.keys() - references.keys()):
        cause = f"{len(stray)} utterances are not in {options.ref} ({some(stray)})"
        raise UserError(cause, where=path, cure="Give the matching reference.")
    if (absent := sorted(references.keys() - hypotheses.keys())) and options.missing == "refuse":
        cause = f"{len(absent)} of {len(references)} utterances are missing ({some(absent)})"
        cure = "Decode them, or count them as deletions with --missing delete."
        raise UserError(cause, where=path, cure=cure)
    if normalize != normalize.conventions:
        return in_conventions_of(references, hypotheses, normalize.locale, path)
    if in_conventions_of(references, hypotheses, normalize.locale) != hypotheses:
        logger.warning(
            "%s: punctuation or digits that the references do not use count as errors. To score "
            "the words alone, give --normalize punctuation",
            path,
        )
    return hypotheses


def _speakers(utterances: Iterable[str], utt2spk: Path | None) -> dict[str, str]:
    if utt2spk is None:
        return speakers_in_ids(utterances)
    speakers = read_table(utt2spk)
    if absent := [name for name in utterances if name not in speakers]:
        raise UserError(f"has no speaker for {some(absent)}", where=utt2spk)
    return speakers
