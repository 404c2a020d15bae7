"""Back-off n-gram models in the ARPA format."""

import bz2
import gzip
import io
import lzma
import math
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from asrkit.errors import UserError
from asrkit.files import decode_blocks, lines_of

START, END, UNKNOWN = "<s>", "</s>", "<unk>"
MOST_NGRAMS = 30_000_000  # each takes about 200 bytes here
MOST_ORDER = 100
_LONGEST_LINE = 1_000_000  # a small compressed file can hold a line of gigabytes
Context = tuple[str, ...]
_COMPRESSED: dict[bytes, Callable[[BinaryIO], io.BufferedIOBase]] = {
    b"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    b"BZh": bz2.BZ2File,
    b"\xfd7zXZ": lzma.LZMAFile,
}


@dataclass
class Arpa:
    """Its numbers are logarithms to base 10."""

    order: int
    following: dict[Context, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    backoffs: dict[Context, float] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, words: Collection[str]) -> "Arpa":
        """Read a plain or compressed file, and keep the n-grams that are made of `words`."""
        lines = _numbered_lines(path)
        promised = _read_header(lines, path)
        arpa, order, found = cls(max(promised)), 1, Counter[int]()
        kept = {word: word for word in (*words, START, END, UNKNOWN)} | {"<UNK>": UNKNOWN}
        for number, line in lines:
            if line == "\\end\\":
                break
            if section := re.fullmatch(r"\\(\d{1,9})-grams:", line):
                order = int(section[1])
                continue
            ngram, probability, backoff = _parse(line, order, f"{path}:{number}")
            found[order] += 1
            if found[order] > promised.get(order, 0):
                cause = f"it holds more {order}-grams than the {found[order] - 1} that it promises"
                raise UserError(cause, where=f"{path}:{number}")
            if all(word in kept for word in ngram):
                arpa._add(tuple(kept[word] for word in ngram), probability, backoff)
        for order, count in promised.items():
            if found[order] != count:
                cause = f"it promises {count} {order}-grams and holds {found[order]}"
                raise UserError(cause, where=path, cure="It may have been cut short.")
        return arpa

    def _add(self, ngram: Context, probability: float, backoff: float) -> None:
        self.following[ngram[:-1]][ngram[-1]] = probability
        if backoff:
            self.backoffs[ngram] = backoff


def _numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    with path.open("rb") as file:
        head = file.peek(7)
        if head.startswith(b"mmap lm"):
            cure = "Give the ARPA file that build_binary made it from."
            raise UserError("KenLM's binary format is not supported", where=path, cure=cure)
        opener = next((each for magic, each in _COMPRESSED.items() if head.startswith(magic)), None)
        try:
            lines = lines_of(decode_blocks(opener(file) if opener else file, path, _LONGEST_LINE))
            for number, line in enumerate(lines, 1):
                # As in KenLM, other white space, such as a no-break space, belongs to a word.
                if line := line.replace("\t", " ").strip(" "):
                    yield number, line
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            raise UserError(f"this file is not whole ({error})", where=path) from None


def _read_header(lines: Iterator[tuple[int, str]], path: Path) -> dict[int, int]:
    """Read up to the first section, and return how many n-grams each order should have."""
    promised: dict[int, int] = {}
    for _, line in lines:
        if count := re.fullmatch(r"ngram\s+(\d{1,9})\s*=\s*(\d{1,99})", line):
            promised[int(count[1])] = int(count[2])
        elif promised and line == "\\1-grams:":
            if (total := sum(promised.values())) > MOST_NGRAMS:
                cause = f"it has {total:,} n-grams, and at most {MOST_NGRAMS:,} can be read"
                raise UserError(cause, where=path, cure="Prune it.")
            if max(promised) > MOST_ORDER:
                raise UserError(f"its order is above {MOST_ORDER}", where=path)
            return promised
    raise UserError("this is not an ARPA file: it has no counts and 1-grams", where=path)


def _parse(line: str, order: int, where: str) -> tuple[list[str], float, float]:
    first, *rest = filter(None, line.split(" "))
    try:
        probability, backoff = map(float, [first, *(rest[order:] or ["0"])])
        if len(rest) >= order and probability + backoff < math.inf:
            return rest[:order], probability, backoff
    except ValueError:
        pass
    raise UserError(
        f"expected a log-probability, {order} words and perhaps a back-off", where=where
    )
