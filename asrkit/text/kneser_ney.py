"""Estimating an n-gram model with interpolated modified Kneser-Ney smoothing.

The method is Chen and Goodman's (1998), with the conventions of KenLM's lmplz.
"""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from asrkit.errors import UserError
from asrkit.formats.arpa import END, NEVER, START, UNKNOWN, Arpa, Context

logger = logging.getLogger(__name__)
MAX_NGRAMS = 10_000_000  # each takes about 400 bytes meanwhile
_FALLBACK_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)  # those of lmplz --discount_fallback


def estimate(sentences: Iterable[Sequence[str]], order: int) -> Arpa:
    counts = _adjusted_counts(sentences, order)
    if not counts[0]:
        raise UserError("there is no sentence to estimate an n-gram model from")
    counts[0].setdefault((UNKNOWN,), 0)
    model = Arpa(sum(map(bool, counts)))  # short sentences may leave the highest orders empty
    model.following[()][START] = NEVER
    lower: dict[Context, float] = {(): 1 / len(counts[0])}
    for length, of_order in enumerate(counts[: model.order], 1):
        lower, backoffs = _interpolate(of_order, _discounts(of_order, length), lower)
        for ngram, probability in lower.items():
            model.following[ngram[:-1]][ngram[-1]] = math.log10(probability)
        model.backoffs |= {context: math.log10(b) for context, b in backoffs.items() if context}
    return model


def _adjusted_counts(sentences: Iterable[Sequence[str]], order: int) -> list[Counter[Context]]:
    """Count the n-grams of each order. A shorter one counts the different words before it.

    Nothing comes before one that starts a sentence, so that keeps its plain count.
    """
    counts = [Counter[Context]() for _ in range(order)]
    for sentence in sentences:
        words = (START, *sentence, END)
        for end in range(2, len(words) + 1):
            ngram = words[max(end - order, 0) : end]
            counts[len(ngram) - 1][ngram] += 1
        _require_room(counts)
    for longer in reversed(range(1, order)):
        counts[longer - 1].update(ngram[1:] for ngram in counts[longer])
        _require_room(counts)
    return counts


def _require_room(counts: list[Counter[Context]]) -> None:
    if sum(map(len, counts)) > MAX_NGRAMS:
        cure = "Lower the order, or estimate the model with KenLM's lmplz, which works on disk."
        raise UserError(f"the text has over {MAX_NGRAMS:,} different n-grams", cure=cure)


def _discounts(counts: Counter[Context], order: int) -> Sequence[float]:
    """Estimate the discounts for counts of 0, 1, 2, and 3 or more."""
    n = Counter(counts.values())
    if n[1] and n[2] and n[3]:
        y = n[1] / (n[1] + 2 * n[2])
        discounts = [k - (k + 1) * y * n[k + 1] / n[k] for k in (1, 2, 3)]
        if min(discounts) > 0:
            return 0.0, *discounts
    logger.info("the counts of the %d-grams give no valid discounts, so they get fixed ones", order)
    return _FALLBACK_DISCOUNTS


def _interpolate(
    counts: Counter[Context], discounts: Sequence[float], lower: dict[Context, float]
) -> tuple[dict[Context, float], dict[Context, float]]:
    """Return each n-gram's probability, and the share that each context leaves to `lower`."""
    totals, taken = Counter[Context](), defaultdict[Context, float](float)
    for ngram, count in counts.items():
        totals[ngram[:-1]] += count
        taken[ngram[:-1]] += discounts[min(count, 3)]
    backoffs = {context: taken[context] / total for context, total in totals.items()}
    probabilities = {
        ngram: (count - discounts[min(count, 3)]) / totals[ngram[:-1]]
        + backoffs[ngram[:-1]] * lower[ngram[1:]]
        for ngram, count in counts.items()
    }
    return probabilities, backoffs
