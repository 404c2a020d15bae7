"""Reading text as people save it, and writing files so that they are whole or absent."""

import codecs
import fcntl
import io
import json
import logging
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from asrkit.errors import UserError

logger = logging.getLogger(__name__)
PARTIAL_SUFFIX = ".partial"


def read_text(path: Path) -> str:
    """Read UTF-8 or UTF-16 with any line endings, and return it with line feeds."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot be read ({error.strerror})", where=path) from None
    encoding = _encoding_of(raw)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise _not_utf8(f"{path}:{line}") from None
    return _without_marks(text).replace("\r\n", "\n").replace("\r", "\n")


def stream_lines(path: Path | None) -> Iterator[str]:
    """The lines that `read_text` would give, one at a time. None is the standard input."""
    name, number = path or "the standard input", 0
    try:
        with open(path or sys.stdin.fileno(), "rb", closefd=path is not None) as file:
            text = io.TextIOWrapper(file, _encoding_of(file.peek(2)), errors="surrogateescape")
            for number, line in enumerate(text, 1):
                if re.search("[\udc80-\udcff]", line):
                    raise _not_utf8(f"{name}:{number}")
                yield _without_marks(line.removesuffix("\n"))
    except UnicodeError:
        raise _not_utf8(f"{name}:{number + 1}") from None
    except OSError as error:
        raise UserError(f"cannot be read ({error.strerror})", where=name) from None


def _not_utf8(where: str) -> UserError:
    return UserError("this is not UTF-8 text", where=where, cure="Save the file as UTF-8.")


def _without_marks(text: str) -> str:
    # Concatenated files carry a byte order mark at each join, and some exports pad with NULs.
    return text.replace("\ufeff", "").replace("\0", "").rstrip("\x1a")


def _encoding_of(raw: bytes) -> str:
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return {0: "utf-16-be", 1: "utf-16-le"}.get(raw.find(b"\0", 0, 2), "utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UserError(f"invalid JSON ({error.msg})", where=f"{path}:{error.lineno}") from None


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` only once it is wholly on the disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(
            f"cannot be written ({error.strerror})",
            where=path,
            cure="What was saved before is untouched; make room or fix the path, and run again.",
        ) from None


@contextmanager
def locked(path: Path, if_taken: str) -> Iterator[None]:
    """Hold a lock, which the system drops however this process ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # unlike flock, not held by children
        except (BlockingIOError, PermissionError):
            cure = "Wait for it, stop it, or choose another directory."
            raise UserError(if_taken, where=path.parent, cure=cure) from None
        except OSError as error:
            logger.warning("%s cannot be locked (%s); start no other run there", path.parent, error)
        yield


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def write_together(contents: Mapping[Path, bytes]) -> None:
    """Replace files that belong together, and none until all are on the disk."""
    with ExitStack() as stack:
        for path, content in contents.items():
            file = stack.enter_context(atomic_write(path))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())


def write_json(path: Path, value: object) -> None:
    """Write JSON the way ESPnet1 lays it out."""
    write_text(path, json.dumps(value, indent=4, sort_keys=True, ensure_ascii=False) + "\n")
