"""Error counts for a set of transcripts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asrkit.errors import UserError
from asrkit.formats.datadir import group_by
from asrkit.formats.spacing import leading_unit, without_needless_spaces
from asrkit.formats.tables import read_transcripts
from asrkit.scoring.alignment import align
from asrkit.text.casing import fold
from asrkit.text.normalize import Normalization

_RESAMPLES = 2000


class Column(NamedTuple):
    """One step of an alignment. A side that has no unit there is empty."""

    step: str
    ref: str
    hyp: str


@dataclass(frozen=True)
class Aligned:
    reference: list[str]
    hypothesis: list[str]
    steps: str

    @property
    def errors(self) -> int:
        return len(self.steps) - self.steps.count("C")

    def columns(self) -> Iterator[Column]:
        ref, hyp = iter(self.reference), iter(self.hypothesis)
        for step in self.steps:
            yield Column(step, "" if step == "I" else next(ref), "" if step == "D" else next(hyp))


def split_units(text: str, unit: str, spaces: bool = True) -> list[str]:
    """Split text into words or characters. With `spaces`, a space between words is one too."""
    words = text.split()
    if unit == "word":
        return words
    return list(without_needless_spaces(" ".join(words)) if spaces else "".join(words))


def align_all(
    references: Mapping[str, str],
    hypotheses: Mapping[str, str],
    unit: str = "word",
    case_sensitive: bool = False,
    language: str | None = None,
) -> dict[str, Aligned]:
    """Align every reference. One without a hypothesis is all deletions."""
    aligned, spaces = {}, unit == "char" and leading_unit(references.values()) == "word"
    for name, text in references.items():
        sides = [split_units(side, unit, spaces) for side in (text, hypotheses.get(name, ""))]
        compared = (
            sides if case_sensitive else [[fold(u, language) for u in side] for side in sides]
        )
        try:
            aligned[name] = Aligned(sides[0], sides[1], align(*compared))
        except UserError as error:
            raise error.at(name) from None
    return aligned


def read_decoded(directory: Path) -> tuple[dict[str, str], dict[str, str], Normalization]:
    """Read a decode directory's references, hypotheses, and the normalisation of both."""
    references, hypotheses = (read_transcripts(directory / name) for name in ("ref.txt", "hyp.txt"))
    return references, hypotheses, Normalization.of_directory(directory)


def totals(utterances: Iterable[Aligned]) -> dict[str, Any]:
    utterances = list(utterances)
    steps = "".join(utterance.steps for utterance in utterances)
    words, errors = len(steps) - steps.count("I"), len(steps) - steps.count("C")
    return {
        "sentences": len(utterances),
        "sentence_errors": sum(utterance.errors > 0 for utterance in utterances),
        "words": words,
        "correct": steps.count("C"),
        "substitutions": steps.count("S"),
        "deletions": steps.count("D"),
        "insertions": steps.count("I"),
        "errors": errors,
        "error_rate": 100 * errors / words if words else None,
    }


def speakers_in_ids(utterances: Iterable[str]) -> dict[str, str]:
    """Take each utterance's speaker from its id, up to the first - or else _, as sclite does."""
    return {name: name.split("-" if "-" in name else "_")[0] for name in utterances}


def summarize(aligned: Mapping[str, Aligned], speakers: Mapping[str, str]) -> dict[str, Any]:
    """Return the totals, their 95 % interval, and the totals of each speaker."""
    summary = totals(aligned.values())
    if not summary["words"]:
        raise UserError("the reference has no words, so there is no error rate")
    utterances = list(aligned.values())
    rates = resampled_rates([u.errors for u in utterances], [len(u.reference) for u in utterances])
    by_speaker = sorted(group_by(aligned, speakers).items())
    return summary | {
        "interval": np.percentile(rates, [2.5, 97.5]).tolist(),
        "speakers": {name: totals(aligned[i] for i in ids) for name, ids in by_speaker},
    }


def resampled_rates(errors: Sequence[int], words: Sequence[int]) -> np.ndarray:
    """Error rates, in percent, of sets drawn from the utterances (Bisani and Ney 2004)."""
    rng, errors_of, words_of = np.random.default_rng(0), np.array(errors), np.array(words)
    draws = (rng.integers(len(words), size=len(words)) for _ in range(_RESAMPLES))
    return np.array([100 * errors_of[d].sum() / max(words_of[d].sum(), 1) for d in draws])


def paired_bootstrap(
    system: Mapping[str, Aligned], baseline: Mapping[str, Aligned]
) -> dict[str, Any]:
    """How the error rate differs from a baseline's, when both are scored on the same draws."""
    return bootstrap_over_seeds({"": system}, {"": baseline})


def bootstrap_over_seeds(
    system: Mapping[str, Mapping[str, Aligned]], baseline: Mapping[str, Mapping[str, Aligned]]
) -> dict[str, Any]:
    """The same for the means over seeds, which are drawn too (Sellam et al. 2022).

    Seeds are drawn in pairs if both sides have the same ones. `p` is the share of draws on which
    the system is no better, with the set itself as one of them. It is never less than the chance
    that a coin favours the system in every utterance where the two differ, since resampling a few
    utterances shows nothing of the others that might be.
    """
    first, *others = (
        {n: a.reference for n, a in each.items()} for each in (*system.values(), *baseline.values())
    )
    if any(references != first for references in others):
        raise UserError("a paired comparison needs the same references on both sides")
    own, theirs = (
        np.array([[side[seed][name].errors for name in first] for seed in sorted(side)])
        for side in (system, baseline)
    )
    words, differences = np.array([*map(len, first.values())]), np.zeros(_RESAMPLES)
    of_utterances, of_seeds = np.random.default_rng(0), np.random.default_rng(1)
    for number in range(_RESAMPLES):
        drawn = of_utterances.integers(len(words), size=len(words))
        seeds, their_seeds = (of_seeds.integers(len(x), size=len(x)) for x in (own, theirs))
        their_seeds = seeds if system.keys() == baseline.keys() else their_seeds
        extra = own[:, drawn].sum(1)[seeds].mean() - theirs[:, drawn].sum(1)[their_seeds].mean()
        differences[number] = 100 * extra / max(words[drawn].sum(), 1)
    extra_errors = own.mean(axis=0) - theirs.mean(axis=0)
    share_no_better = (np.count_nonzero(differences >= 0) + 1) / (len(differences) + 1)
    return {
        "difference": float(100 * extra_errors.sum() / max(words.sum(), 1)),
        "interval": np.percentile(differences, [2.5, 97.5]).tolist(),
        "p": float(max(share_no_better, 0.5 ** np.count_nonzero(extra_errors))),
        "tie": not extra_errors.any(),
    }
