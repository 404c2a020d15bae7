"""The transcripts and scores that `decode` and `gather` leave beside their results."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from asrkit.files import write_text
from asrkit.formats.tables import normalize_text, write_table
from asrkit.formats.vocabulary import END
from asrkit.report.scores import full_report, headline
from asrkit.scoring.score import align_all, summarize
from asrkit.stored.scores import write_scores
from asrkit.text.tokenizers import joiner_for

logger = logging.getLogger(__name__)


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
    write_scores(directory, words, characters)
    logger.info("%s: %s", directory.name, headline(words, "WER").strip())
