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
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from asrkit.errors import UserError
from asrkit.files import atomic_write, decode_blocks, lines_of

START, END, UNKNOWN = "<s>", "</s>", "<unk>"
NEVER = -99.0  # the customary logarithm of zero
UNSEEN = -100.0  # what KenLM gives an unknown word in a model without <unk>
KENLM_MAGIC = b"mmap lm"
MAX_NGRAMS = 30_000_000  # each takes about 200 bytes here
MAX_ORDER = 100
_MAX_LINE_LENGTH = 1_000_000  # a small compressed file can hold a line of gigabytes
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
    def read(cls, path: Path, words: Collection[str] | None = None) -> "Arpa":
        """Read a plain or compressed file: all of it, or the n-grams that are made of `words`."""
        lines = _numbered_lines(path)
        promised = _read_header(lines, path)
        if (total := sum(promised.values())) > MAX_NGRAMS:
            cause = f"it has {total:,} n-grams, and at most {MAX_NGRAMS:,} can be read"
            raise UserError(cause, where=path, cure="Prune it.")
        arpa, order, found = cls(max(promised)), 1, Counter[int]()
        kept = {word: word for word in (*(words or ()), START, END, UNKNOWN)} | {"<UNK>": UNKNOWN}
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
            if order == 1 and words is None:
                kept.setdefault(ngram[0], ngram[0])
            if all(word in kept for word in ngram):
                arpa._add(tuple(kept[word] for word in ngram), probability, backoff)
        for order, count in promised.items():
            if found[order] != count:
                cause = f"it promises {count} {order}-grams and holds {found[order]}"
                raise UserError(cause, where=path, cure="It may have been cut short.")
        return arpa

    def write(self, path: Path) -> None:
        with atomic_write(path) as file, ExitStack() as stack:
            write = file.write
            if path.suffix == ".gz":  # with no name or time, the same model is the same bytes
                write = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0)).write
            for block in self._as_text():
                write(block.encode())

    def counts(self) -> dict[int, int]:
        counts = dict.fromkeys(range(1, self.order + 1), 0)
        for context, words in self.following.items():
            counts[len(context) + 1] += len(words)
        return counts

    @property
    def unigrams(self) -> dict[str, float]:
        return self.following[()]

    @property
    def start(self) -> Context:
        return self.after((), START)

    def after(self, context: Context, word: str) -> Context:
        """Return the context after a word, without early words that can make no difference."""
        longer = (*context, word)[len(context) + 1 >= self.order :]
        while longer and longer not in self.following and longer not in self.backoffs:
            longer = longer[1:]
        return longer

    def score(self, context: Context, word: str) -> float:
        if (score := self.following.get(context, {}).get(word)) is not None:
            return score
        if not context:
            return self.unigrams.get(UNKNOWN, UNSEEN)
        return self.backoffs.get(context, 0.0) + self.score(context[1:], word)

    def _as_text(self) -> Iterator[str]:
        yield "\\data\\\n"
        yield from (f"ngram {order}={count}\n" for order, count in self.counts().items())
        for order in range(1, self.order + 1):
            yield f"\n\\{order}-grams:\n"
            for context in sorted(each for each in self.following if len(each) == order - 1):
                yield "".join(self._line(context, word) for word in sorted(self.following[context]))
        yield "\n\\end\\\n"

    def _line(self, context: Context, word: str) -> str:
        ngram = (*context, word)
        backoff = f"\t{self.backoffs[ngram]:.7g}" if ngram in self.backoffs else ""
        return f"{self.following[context][word]:.7g}\t{' '.join(ngram)}{backoff}\n"

    def _add(self, ngram: Context, probability: float, backoff: float) -> None:
        self.following[ngram[:-1]][ngram[-1]] = probability
        if backoff:
            self.backoffs[ngram] = backoff


def promised_size(path: Path) -> int:
    return sum(_read_header(_numbered_lines(path), path).values())


def read_words(path: Path) -> list[str]:
    """Read the words of the 1-grams, and no further."""
    lines = _numbered_lines(path)
    unigrams = islice(lines, _read_header(lines, path).get(1, 0))
    return [_parse(line, 1, f"{path}:{number}")[0][0] for number, line in unigrams]


def _numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    with path.open("rb") as file:
        head = file.peek(7)
        if head.startswith(KENLM_MAGIC):
            cure = "Give the ARPA file that build_binary made it from."
            raise UserError("KenLM's binary format is only for --word-ngram", where=path, cure=cure)
        opener = next((each for magic, each in _COMPRESSED.items() if head.startswith(magic)), None)
        try:
            lines = lines_of(
                decode_blocks(opener(file) if opener else file, path, _MAX_LINE_LENGTH)
            )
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
            if max(promised) > MAX_ORDER:
                raise UserError(f"its order is above {MAX_ORDER}", where=path)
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
