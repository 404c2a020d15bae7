"""Text without punctuation, as ESPnet1's recipes for translated corpora make and score it."""

import string
import unicodedata

from asrkit.text.tokenizers import SPACE


def without_punctuation(text: str) -> str:
    """Remove punctuation and ASCII's symbols, but keep apostrophes and the token for a space."""
    parts = ("".join(filter(_stays, part)) for part in text.split(SPACE))
    return " ".join(SPACE.join(parts).split())


def _stays(character: str) -> bool:
    is_punctuation = character in string.punctuation or unicodedata.category(character)[0] == "P"
    return character == "'" or not is_punctuation
