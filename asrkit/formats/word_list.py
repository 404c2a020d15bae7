"""Lists of words, one a line as in Kaldi's words.txt, and lexicons, where phonemes follow each."""

import logging
import re
from pathlib import Path

from asrkit.errors import UserError, some
from asrkit.files import stream_lines
from asrkit.formats.tables import normalize_text
from asrkit.formats.vocabulary import UNKNOWN, Vocabulary

logger = logging.getLogger(__name__)
# Kaldi's epsilon and disambiguation symbols, a language model's marks, and CMUdict's comments
_NO_WORD = re.compile(r"<eps>|#\d+|</?s>|<unk>|<UNK>|;;;.*")
_VARIANT = re.compile(r"(?<=.)\(\d+\)$")  # as in READ(2)
_PROBABILITY = re.compile(r"\d*\.\d+|1")  # which Kaldi's lexiconp.txt has before the phonemes


def read_word_list(path: Path) -> list[str]:
    firsts = (fields[0] for line in stream_lines(path) if (fields := normalize_text(line).split()))
    words = dict.fromkeys(_VARIANT.sub("", w) for w in firsts if not _NO_WORD.fullmatch(w))
    if not words:
        raise UserError("it lists no words", where=path)
    return list(words)


def pronunciations_of(vocabulary: Vocabulary, lexicon: Path) -> list[list[str]]:
    """Look up each token's first pronunciation, in any case. A word without one is spelt out."""
    exact, folded = dict[str, list[str]](), dict[str, list[str]]()
    for line in stream_lines(lexicon):
        word, *phonemes = normalize_text(line).partition(" #")[0].split() or [""]
        if phonemes and _PROBABILITY.fullmatch(phonemes[0]):
            del phonemes[0]
        if phonemes:
            exact.setdefault(word := _VARIANT.sub("", word), phonemes)
            folded.setdefault(word.casefold(), phonemes)
    words = [word for id_, word in enumerate(vocabulary.tokens) if id_ not in vocabulary.special]
    found = {
        word: exact.get(word) or folded.get(word.casefold()) for word in words if word != UNKNOWN
    }
    if len(missing := [word for word, phonemes in found.items() if not phonemes]) == len(found):
        cure = "It needs word units, and on each line a word and its phonemes."
        raise UserError("pronounces none of the dictionary's tokens", where=lexicon, cure=cure)
    if missing:
        logger.warning("%s lacks %s, whose letters stand for phonemes", lexicon, some(missing))
    spelt = {word: [f"letter:{letter}" for letter in word.casefold()] for word in missing}
    return [found.get(token) or spelt.get(token, [token]) for token in vocabulary.tokens]
