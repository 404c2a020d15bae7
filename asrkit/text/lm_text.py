"""The text that a language model is trained on: one sentence a line, its tokens apart."""

import sys
from collections.abc import Iterator
from pathlib import Path

from asrkit.files import stream_lines
from asrkit.formats.arpa import END, START, UNKNOWN


def read_sentences(path: Path) -> Iterator[list[str]]:
    """Yield each line's words, without the marks of start and end that some toolkits want."""
    for line in stream_lines(path):
        words = line.replace("<UNK>", UNKNOWN).split()
        if sentence := [sys.intern(word) for word in words if word not in (START, END)]:
            yield sentence
