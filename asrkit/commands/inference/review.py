"""Rank a corpus's transcripts by how likely they are to be wrong, in a page with their audio.

OUT_DIR gets report.html, and ranking.txt with every utterance and its suspicion, the likeliest
first. Any model of the language serves, also one that was trained on these transcripts. A second
run, after corrections, recognises nothing again.
"""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.inference import directory_recognition
from asrkit.commands.inference.evaluate import transcribed_and_recognized
from asrkit.commands.outputs import Output, Outputs
from asrkit.config import Settings, option, positional
from asrkit.files import write_text
from asrkit.formats.spacing import leading_unit
from asrkit.report.page import render_review
from asrkit.scoring.score import align_all
from asrkit.scoring.suspicion import suspicion
from asrkit.search.options import ESPNET_SEARCH_KEYS
from asrkit.text.normalize import NormalizationOptions, without_marks

logger = logging.getLogger(__name__)
_PAGE, _RANKING = "report.html", "ranking.txt"


@dataclass(frozen=True)
class Arguments:
    data_dir: Path = positional("The data directory of the speech and its transcripts.")
    out_dir: Path = positional("The directory that gets the page and the ranking.")
    worst: int = option(
        50, "How many utterances the page shows, with their audio.", at_least=1, at_most=1000
    )


def _files(directory: Path, settings: Settings) -> list[Output]:
    return [directory / _PAGE, directory / _RANKING]


OPTIONS = (Arguments, NormalizationOptions, *directory_recognition.OPTIONS)
OUTPUTS: Outputs = {"out_dir": _files}
INERT = ESPNET_SEARCH_KEYS


def run(settings: Settings) -> None:
    options = settings.get(Arguments)
    source, out_dir = options.data_dir, options.out_dir
    if not (found := transcribed_and_recognized("review", source, out_dir, settings)):
        return
    plain = (
        {name: without_marks(text) for name, text in side.items()}
        for side in (found.references, found.hypotheses)
    )
    letters = align_all(next(plain), next(plain), "char", language=found.normalize.language)
    scores = {name: suspicion(each) for name, each in letters.items()}
    ranking = {name: scores[name] for name in sorted(scores, key=lambda n: (-scores[n], n))}
    write_text(out_dir / _RANKING, "".join(f"{n} {score:.2f}\n" for n, score in ranking.items()))
    shown = {name: found.references[name] for name in [*ranking][: options.worst] if ranking[name]}
    unit, language = leading_unit(found.references.values()), found.normalize.language
    aligned = align_all(shown, found.hypotheses, unit, language=language)
    write_text(out_dir / _PAGE, render_review(source, aligned, len(ranking)))
    logger.info("wrote %s", out_dir / _PAGE)
