"""From aligned tokens to timed words."""

import re
from collections.abc import Callable, Iterator, Sequence

from asrkit.formats.transcripts import UNSPACED, Word
from asrkit.search.interface import Span
from asrkit.text.tokenizers import Joiner


def timed_words(
    tokens: Sequence[str], spans: Sequence[Span], join: Joiner, time_of: Callable[[int], float]
) -> Iterator[Word]:
    for places in _places_by_word(tokens, join):
        spoken = [spans[place] for place in places if join([tokens[place]])]
        yield Word(
            text=join([tokens[place] for place in places]),
            start=time_of(spoken[0].start),
            end=time_of(spoken[-1].end),
            confidence=round(min(span.probability for span in spoken), 3),
        )


def _places_by_word(tokens: Sequence[str], join: Joiner) -> Iterator[range]:
    """In a script without spaces, each token stands for a word."""
    first, word = 0, ""
    for place, token in enumerate(tokens):
        longer, own = join(tokens[first : place + 1]), join([token])
        if word and own and (" " in longer or re.search(UNSPACED, word[-1] + own[0])):
            yield range(first, place)
            first, longer = place, own
        word = longer
    if word:
        yield range(first, len(tokens))
