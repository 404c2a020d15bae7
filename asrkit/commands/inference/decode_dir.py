"""The transcripts and scores that `decode` and `gather` leave beside their results."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asrkit.commands.inference.trn_files import write_trn
from asrkit.config import option
from asrkit.errors import some
from asrkit.files import write_text
from asrkit.formats.datadir import Table
from asrkit.formats.spacing import leading_unit
from asrkit.formats.tables import write_table
from asrkit.formats.vocabulary import END
from asrkit.report.scores import MEASURES, headline, result_file
from asrkit.scoring.conventions import in_conventions_of
from asrkit.scoring.score import align_all, summarize
from asrkit.stored.normalization import write_normalization
from asrkit.stored.scores import write_scores
from asrkit.text.normalize import Normalization
from asrkit.text.punctuation import without_punctuation
from asrkit.text.tokenizers import WORD_START, Joiner, is_respelling, joiner_for

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReferenceOptions:
    """Scoring"""

    normalize_like: Path | None = option(
        None, "The set's data directory, whose text normalisation both sides get for scoring."
    )
    ignore_punctuation: bool = option(
        False, "Score without punctuation, but for apostrophes, as score_sclite_case.sh does."
    )


def write_transcripts_and_scores(
    entries: Mapping[str, Any],
    directory: Path,
    options: ReferenceOptions,
    texts: Mapping[str, str] = {},
    *,
    as_sclite: bool = False,
) -> None:
    """Write all of a decode directory but data.json.

    `texts` has those hypotheses that the model has already spelt. `as_sclite` scores them as they
    are, and not in the references' conventions.
    """
    normalize = Normalization.of_directory(options.normalize_like)
    best = {name: entry["output"][0] for name, entry in entries.items()}
    speakers = {name: entry["utt2spk"] for name, entry in entries.items()}
    tokens = {name: output["rec_token"].removesuffix(END).strip() for name, output in best.items()}
    examples = [(out["token"].split(), out["text"]) for out in best.values() if "text" in out]
    found = {token for spelt in tokens.values() for token in spelt.split()}
    join = joiner_for(found, examples, normalize.nfc)
    hypotheses = {
        name: normalize(texts.get(name, join(own.split()))) for name, own in tokens.items()
    }
    if options.ignore_punctuation:
        hypotheses = {name: without_punctuation(text) for name, text in hypotheses.items()}
    if not all("text" in output for output in best.values()):
        _write_hypotheses(hypotheses, normalize, directory)
        logger.info("%s: there are no references to score against", directory)
        return
    spelt = _references(best, join, normalize.conventions)
    references = {name: normalize(text) for name, text in spelt.items()}
    said = {name: output["token"] for name, output in best.items()}
    if options.ignore_punctuation:
        references, said, tokens = (
            {name: without_punctuation(text) for name, text in table.items()}
            for table in (references, said, tokens)
        )
    _report("", "Token error rate", said, tokens, speakers, normalize.language, directory)
    if not as_sclite:
        hypotheses = in_conventions_of(references, hypotheses, normalize.locale, directory.name)
    write_word_scores(references, hypotheses, speakers, normalize, directory)


def write_word_scores(
    references: Table, hypotheses: Table, speakers: Table, normalize: Normalization, directory: Path
) -> None:
    """Write the transcripts and their scores. Both sides have had `normalize`."""
    _write_hypotheses(hypotheses, normalize, directory)
    write_table(directory / "ref.txt", references)
    language = normalize.language
    words = _report(".wrd", "WER", references, hypotheses, speakers, language, directory)
    aligned = align_all(references, hypotheses, unit="char", language=language)
    characters, unit = summarize(aligned, speakers), leading_unit(references.values())
    if unit == "char":
        write_text(directory / "result.char.txt", result_file(characters, "CER", aligned))
    write_scores(directory, words, characters, unit)
    leading = headline(words if unit == "word" else characters, MEASURES[unit])
    logger.info("%s: %s", directory.name, leading.strip())


def _write_hypotheses(hypotheses: Table, normalize: Normalization, directory: Path) -> None:
    write_normalization(directory, normalize.steps)
    write_table(directory / "hyp.txt", hypotheses)


def _report(
    suffix: str,
    measure: str,
    references: Table,
    hypotheses: Table,
    speakers: Table,
    language: str | None,
    directory: Path,
) -> dict[str, Any]:
    for side, texts in (("ref", references), ("hyp", hypotheses)):
        write_trn(directory / f"{side}{suffix}.trn", texts, speakers)
    aligned = align_all(references, hypotheses, language=language)
    summary = summarize(aligned, speakers)
    write_text(directory / f"result{suffix}.txt", result_file(summary, measure, aligned))
    return summary


def _references(best: Mapping[str, Any], join: Joiner, normalize: Normalization) -> dict[str, str]:
    """The transcripts, but in the spelling of a sentencepiece model that normalises them."""
    texts = {name: normalize(output["text"]) for name, output in best.items()}
    subwords = {name: out["token"] for name, out in best.items() if WORD_START in out["token"]}
    spelt = {name: join(tokens.split()) for name, tokens in subwords.items()}
    if respelt := {name: text for name, text in spelt.items() if is_respelling(texts[name], text)}:
        logger.warning(
            "the sentencepiece model respells %d references, as by NFKC, so they are scored in its "
            "spelling (%s). A model from `asrkit dict` keeps text as it is",
            len(respelt),
            some(respelt),
        )
    return texts | respelt
