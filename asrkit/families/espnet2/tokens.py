"""Spelling text in an ESPnet2 model's tokens."""

import base64
import binascii
from collections.abc import Collection, Sequence
from typing import Any

from asrkit.errors import UserError
from asrkit.text.casing import fold_like
from asrkit.text.tokenizers import SPACE, SYMBOL, Characters, SentencePieces, Tokenizer, Words


class OwnTokens:
    """Its characters, words or sentencepiece model. Text is put in their case, if they have one."""

    def __init__(self, tokens: Sequence[str], token_type: str, pieces: str | None) -> None:
        """`pieces` is the sentencepiece model in base64."""
        self.units, self._tokens = token_type, set(tokens)
        self._fold = fold_like("".join(token for token in tokens if not SYMBOL.search(token)))
        self._tokenizer: Tokenizer | None = None
        if token_type != "bpe":
            symbols = {token for token in tokens if SYMBOL.fullmatch(token)} - {SPACE}
            self._tokenizer = Words() if token_type == "word" else Characters(symbols)
        elif pieces:
            self._tokenizer = SentencePieces(_decoded(pieces))

    def split(self, text: str) -> list[str]:
        if not self._tokenizer:
            cure = "Put it beside config.yaml, as bpe.model."
            raise UserError("this needs the model's bpemodel, which was not found", cure=cure)
        if self._fold:
            text = " ".join(w if w in self._tokens else self._fold(w) for w in text.split())
        tokens = self._tokenizer.split(text)
        if self.units != "bpe":
            return tokens
        # sentencepiece makes one piece of a run of characters that it lacks.
        return [each for t in tokens for each in ([t] if t in self._tokens else t)]

    def lacking(self, units: Collection[str]) -> list[str]:
        """Return the tokens to add for text that a dictionary of characters can spell."""
        signs = (unit for unit in units if len(unit) == 1 and self.units != "word")
        return sorted({token for sign in signs for token in self.split(sign)} - self._tokens)


def _decoded(pieces: Any) -> bytes:
    try:
        return base64.b64decode(pieces)
    except (binascii.Error, TypeError, ValueError):
        raise UserError("its sentencepiece model is damaged") from None
