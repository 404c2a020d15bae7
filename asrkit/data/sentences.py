"""Sentences by the million, at four bytes a token."""

from array import array
from collections.abc import Iterable, Sequence
from typing import overload


class PackedSentences(Sequence[list[int]]):
    def __init__(self, sentences: Iterable[Sequence[int]]) -> None:
        self._tokens, self._edges = array("i"), array("q", [0])
        for sentence in sentences:
            self._tokens.extend(sentence)
            self._edges.append(len(self._tokens))

    def __len__(self) -> int:
        return len(self._edges) - 1

    @overload
    def __getitem__(self, index: int) -> list[int]: ...

    @overload
    def __getitem__(self, index: slice) -> list[list[int]]: ...

    def __getitem__(self, index: int | slice) -> list[int] | list[list[int]]:
        if isinstance(place := range(len(self))[index], range):
            return [self[each] for each in place]
        return self._tokens[self._edges[place] : self._edges[place + 1]].tolist()
