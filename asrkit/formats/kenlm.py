"""N-gram models that only KenLM can hold: its binary files, and very large ARPA files."""

import mmap
import struct
from pathlib import Path
from typing import Any

from asrkit.errors import UserError, import_extra
from asrkit.formats import arpa

_UNIGRAM_COUNT = struct.Struct("=108xQ")  # in a binary file's header
_FIRST_WORD = arpa.UNKNOWN.encode() + b"\0"


def is_for_kenlm(path: Path) -> bool:
    return path.is_file() and (_is_binary(path) or arpa.promised_size(path) > arpa.MAX_NGRAMS)


class KenLm:
    """An n-gram model in KenLM, with `Arpa`'s methods. A context is one of KenLM's states."""

    def __init__(self, path: Path) -> None:
        try:
            self._kenlm = import_extra("kenlm")
        except UserError as error:
            raise error.at(f"{path} is binary or has over {arpa.MAX_NGRAMS:,} n-grams") from None
        config = self._kenlm.Config()
        config.show_progress = False
        try:
            self._model = self._kenlm.Model(str(path), config)
        except OSError as error:
            cause = f"KenLM cannot read it ({' '.join(str(error).split())})"
            raise UserError(cause, where=path) from None
        self.start, nothing = self._kenlm.State(), self._kenlm.State()
        self._model.BeginSentenceWrite(self.start)
        self._model.NullContextWrite(nothing)
        words = _binary_words(path) if _is_binary(path) else arpa.read_words(path)
        self.unigrams = {word: self.score(nothing, word) for word in words}

    def score(self, context: Any, word: str) -> float:
        return self._model.BaseScore(context, word, self._kenlm.State())

    def after(self, context: Any, word: str) -> Any:
        self._model.BaseScore(context, word, longer := self._kenlm.State())
        return longer


def _is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(arpa.KENLM_MAGIC)) == arpa.KENLM_MAGIC


def _binary_words(path: Path) -> list[str]:
    """Read the words from the end of a binary file, since KenLM's module does not list them."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        (count,), start = _UNIGRAM_COUNT.unpack_from(content), len(content)
        while (start := content.rfind(_FIRST_WORD, 0, start)) >= 0:
            if len(words := content[start:-1].split(b"\0")) >= count:
                return [word.decode(errors="replace") for word in words]
    raise UserError("it lacks its words", where=path, cure="Run build_binary without -v.")
