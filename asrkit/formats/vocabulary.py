"""ESPnet1's dictionary: the tokens of a model and their ids."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from asrkit.errors import UserError
from asrkit.files import read_text, write_text

BLANK, UNKNOWN, END = "<blank>", "<unk>", "<eos>"


class Vocabulary:
    """All tokens by id, and the ids of the special ones.

    Unless a model family says otherwise, these are ESPnet1's: the blank is first, and the last
    token both starts and ends a sentence.
    """

    def __init__(
        self, tokens: Sequence[str], *, blank: int = 0, start: int = -1, end: int = -1
    ) -> None:
        self.tokens = list(tokens)
        self.blank, self.start, self.end = (i % len(tokens) for i in (blank, start, end))
        self.special = {self.blank, self.start, self.end}
        self._ids = {token: i for i, token in enumerate(self.tokens) if i not in self.special}

    @property
    def units(self) -> list[str]:
        """The tokens that a transcript can hold."""
        return list(self._ids)

    def __len__(self) -> int:
        return len(self.tokens)

    def __contains__(self, token: str) -> bool:
        return token in self._ids

    @classmethod
    def of_units(cls, units: Iterable[str]) -> "Vocabulary":
        return cls([BLANK, UNKNOWN, *sorted(set(units) - {BLANK, UNKNOWN, END}), END])

    @classmethod
    def read(cls, path: Path) -> "Vocabulary":
        ids: dict[str, int] = {}
        for number, line in enumerate(read_text(path).split("\n"), 1):
            if not line.strip():
                continue
            token, *rest = line.split()
            where = f"{path}:{number}"
            if token in ids:
                raise UserError(f"'{token}' already has id {ids[token]}", where=where)
            ids[token] = len(ids) + 1
            if rest != [str(ids[token])]:
                cause = f"expected '{token} {ids[token]}', not '{line.strip()}'"
                raise UserError(cause, where=where, cure="Ids must count the lines from 1.")
        if not ids:
            raise UserError("the dictionary is empty", where=path)
        return cls([BLANK, *ids, END])

    def as_text(self) -> str:
        return "".join(f"{token} {index}\n" for token, index in self._ids.items())

    def write(self, path: Path) -> None:
        write_text(path, self.as_text())

    def encode(self, tokens: Iterable[str]) -> list[int]:
        unknown = self._ids.get(UNKNOWN, 1)
        return [self._ids.get(token, unknown) for token in tokens]

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.tokens[index] for index in ids]


def path_length(tokens: Sequence[int]) -> int:
    """Count the frames that CTC needs: one for each token, and a blank between equal ones."""
    return len(tokens) + sum(a == b for a, b in pairwise(tokens))
