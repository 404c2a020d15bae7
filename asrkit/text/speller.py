"""Text as people write it, in the tokens of a model that was not trained on it."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path

from asrkit.errors import some
from asrkit.formats.vocabulary import UNKNOWN, Vocabulary
from asrkit.text.casing import fold_like
from asrkit.text.normalize import Normalization
from asrkit.text.tokenizers import SPACE, SYMBOL, WORD_START, Characters, SentencePieces

logger = logging.getLogger(__name__)


class Speller:
    """Spells text in a model's tokens, in their case, and drops what they cannot spell."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        bpemodel: Path | None,
        conventions: Normalization = Normalization(),
    ) -> None:
        self.vocabulary, self._conventions = vocabulary, conventions
        self._subwords = SentencePieces(bpemodel) if bpemodel else None
        tokens = [token for token in vocabulary.tokens[1:-1] if token != UNKNOWN]
        letters = "".join(token for token in tokens if not SYMBOL.fullmatch(token))
        self._fold = fold_like(letters)
        self._has_subwords = WORD_START in letters
        marks_words = self._has_subwords or SPACE in vocabulary
        self._has_words = not marks_words and len(letters) > len(tokens)
        self._longest_first = Characters(symbols=tokens)

    def all_of(self, texts: Mapping[str, str]) -> dict[str, list[int]]:
        spelt, dropped = {}, dict[str, None]()
        for name, text in texts.items():
            words = [self._split(word) for word in self._conventions(text).split()]
            dropped |= {t: None for word in words for t in word if t not in self.vocabulary}
            kept = ([token for token in word if token in self.vocabulary] for word in words)
            between = [SPACE] * (SPACE in self.vocabulary)
            tokens = [t for word in kept if word not in ([], [WORD_START]) for t in between + word]
            if tokens:
                spelt[name] = self.vocabulary.encode(tokens[len(between) :])
        if dropped:
            listed = some(map(repr, dropped), 20)
            logger.warning("the model cannot say %s, which is skipped", listed)
        if silent := [name for name in texts if name not in spelt]:
            logger.warning("left out, with nothing that the model can say: %s", some(silent, 20))
        return spelt

    def _split(self, word: str) -> list[str]:
        if word in self.vocabulary and not self._has_subwords:
            return [word]
        if self._fold:
            word = self._fold(word, self._conventions.language)
        if self._has_words:
            return [word if word in self.vocabulary else re.sub(r"^\W+|\W+$", "", word)]
        if self._subwords:
            return self._subwords.split(word)
        return self._longest_first.split(WORD_START * self._has_subwords + word)
