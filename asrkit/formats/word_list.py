"""Lists of words: one a line, or the first column of Kaldi's words.txt or lexicon.txt."""

import re
from pathlib import Path

from asrkit.errors import UserError
from asrkit.files import stream_lines
from asrkit.formats.tables import normalize_text

# Kaldi's epsilon and disambiguation symbols, a language model's marks, and CMUdict's comments
_NO_WORD = re.compile(r"<eps>|#\d+|</?s>|<unk>|<UNK>|;;;.*")
_VARIANT = re.compile(r"(?<=.)\(\d+\)$")  # as in READ(2)


def read_word_list(path: Path) -> list[str]:
    firsts = (fields[0] for line in stream_lines(path) if (fields := normalize_text(line).split()))
    words = dict.fromkeys(_VARIANT.sub("", w) for w in firsts if not _NO_WORD.fullmatch(w))
    if not words:
        raise UserError("it lists no words", where=path)
    return list(words)
