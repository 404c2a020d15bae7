"""The text that a language model is trained on: one sentence a line, its tokens apart."""

from collections.abc import Iterable
from pathlib import Path

from asrkit.files import atomic_write
from asrkit.text.normalize import Normalization
from asrkit.text.tokenizers import Tokenizer


def write_lm_text(
    path: Path, sentences: Iterable[str], normalize: Normalization, tokenizer: Tokenizer
) -> None:
    with atomic_write(path) as file:
        for sentence in filter(None, map(normalize, sentences)):
            file.write(" ".join(tokenizer.split(sentence)).encode() + b"\n")
