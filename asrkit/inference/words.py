"""From a hypothesis to a passage with timed words."""

import re
from collections.abc import Callable, Iterator, Sequence

from asrkit.formats.transcripts import UNSPACED, Passage, Word
from asrkit.inference.model import LoadedModel
from asrkit.search.interface import Hypothesis, Span
from asrkit.text.tokenizers import Joiner


def passage_of(model: LoadedModel, best: Hypothesis, start: float, end: float) -> Passage:
    """Describe the hypothesis of the audio from `start` to `end`, in seconds."""
    tokens, words = model.vocabulary.decode(best.tokens), tuple[Word, ...]()
    if best.spans:
        step = (end - start) / best.frames
        timed = timed_words(tokens, best.spans, model.join, lambda n: round(start + n * step, 3))
        words = tuple(timed)
    times = round(start, 3), round(end, 3)
    confidence = round(best.confidence(model.options.penalty), 4)
    return Passage(model.join(tokens), *times, words, best.language, confidence)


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
