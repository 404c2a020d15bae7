"""Errors meant for users: one short message with the place, the cause and the cure."""

import difflib
import importlib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

INTERRUPTED = 75  # the exit status of a run that stopped on a signal and can be resumed


class UserError(Exception):
    """Something that the user can put right. Commands print it without a traceback."""

    def __init__(self, cause: str, *, where: object = None, cure: str = "") -> None:
        message = cause if where is None else f"{where}: {cause}"
        super().__init__(f"{message}. {cure}" if cure else message)

    def at(self, where: object) -> "UserError":
        """The same, with a place that whoever raised it did not know."""
        return UserError(str(self), where=where)


class OutOfMemory(UserError):
    """The command that meets it adds the cure, since only it knows which flags it has."""


def is_out_of_memory(error: BaseException) -> bool:
    """torch reports that as a RuntimeError, in other words on each device."""
    said = isinstance(error, RuntimeError) and re.search(
        "allocate|alloc$|out of memory", str(error)
    )
    return isinstance(error, MemoryError | OutOfMemory) or bool(said)


def some(names: Iterable[object], limit: int = 5) -> str:
    """List the first few names and count the rest."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest


def did_you_mean(name: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(name, list(known), n=1, cutoff=0.5)
    return f"Did you mean '{nearest[0]}'?" if nearest else ""


@contextmanager
def collecting(errors: list[UserError], where: object = None) -> Iterator[None]:
    """Add a UserError of the block to `errors`, placed at `where`, and go on after the block."""
    try:
        yield
    except UserError as error:
        errors.append(error.at(where))


def raise_together(errors: Sequence[UserError], summary: str, limit: int = 50) -> None:
    """Report the errors of a whole pass at once, so that one rerun is enough."""
    if errors:
        lines = [f"{summary} ({len(errors)}):", *map(str, errors[:limit])]
        if len(errors) > limit:
            lines.append(f"... and {len(errors) - limit} more")
        raise UserError("\n  ".join(lines))


def import_extra(module: str, extra: str | None = None) -> Any:
    """Import a package that only some users need, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        extra = extra or module
        cure = f"Run `pip install 'asrkit[{extra}]'`, or in a clone `tools/install.sh {extra}`."
        raise UserError(f"this needs the package {module} ({error})", cure=cure) from None
