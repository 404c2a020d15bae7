"""Digests of a folder of recordings and of a model's folder: their files' names and contents."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from asrkit.provenance import file_digests
from asrkit.stored.pack import LM, WORD_LM

_NEVER_IMPORTED = re.compile(
    r"(\.(md|rst|pdf|docx?|odt|rtf|html?|ya?ml|xlsx?|jpe?g|png|gif|webp|pfsx|log|bak|orig|py|sh"
    r"|zip|tar|tar\.gz|tgz|npy|pt|db|ini|out|err|scp|ark|conf|model|vocab)|~)$",
    re.IGNORECASE,
)
_ONLY_IN_PAIRS = re.compile(r"(?<!\.trans)\.txt$|^[^.]*$", re.IGNORECASE)
_OF_A_RECIPE = ("conf", "data", "dump", "exp", "fbank", "tensorboard", "utils")
_OF_A_MODEL = re.compile(r".*\.(json|safetensors|bin|model|arpa)|(merges|vocab|word_list)\.txt")


def of_corpus(folder: Path) -> str:
    """Digest all that importing may read in a folder, or return "" if it has been deleted."""
    folder = folder.absolute()
    return _of_files(folder, [*_walk(folder)])


def of_model(folder: Path) -> str:
    """Digest a packed model, or one in transformers' format, but not other files beside it."""
    folder = folder.absolute()
    paths = (path for part in ("", LM, WORD_LM) for path in sorted((folder / part).glob("[!.]*")))
    return _of_files(folder, [str(path) for path in paths if _OF_A_MODEL.fullmatch(path.name)])


def _of_files(folder: Path, paths: Sequence[str]) -> str:
    if not paths:
        return ""
    start = len(os.path.join(folder, ""))
    names = file_digests.of_words(path[start:] for path in paths)
    return f"{names}/{file_digests.of_group(paths)}"


def _walk(folder: Path) -> Iterator[str]:
    """Yield the visible files, without the outputs of a recipe that lies among them."""
    seen = set()
    for directory, folders, files in os.walk(folder, followlinks=True):
        if (place := os.path.realpath(directory)) in seen:
            folders.clear()
            continue
        seen.add(place)
        skipped = _OF_A_RECIPE if "run.sh" in files and "path.sh" in files else ()
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f not in skipped)
        yield from (os.path.join(directory, name) for name in _importable(files))


def _importable(files: Sequence[str]) -> list[str]:
    """Choose the files that importing may read. Plain text needs a partner of the same name.

    Alone, such a file is somebody's notes, or a table of a data directory among the speech.
    """
    names = sorted(n for n in files if not (n.startswith(".") or _NEVER_IMPORTED.search(n)))
    stems = {name: unicodedata.normalize("NFC", name.partition(".")[0]) for name in names}
    counts = Counter(stems.values())
    return [name for name in names if counts[stems[name]] > 1 or not _ONLY_IN_PAIRS.search(name)]
