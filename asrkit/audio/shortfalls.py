"""One warning for all the recordings that are a little shorter than their headers say."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from asrkit.errors import some

logger = logging.getLogger(__name__)
_gathered: ContextVar[dict[str, float] | None] = ContextVar("shortfalls", default=None)


def warn_of_shortfalls(missing: Mapping[str, float]) -> None:
    """Warn of the recordings that lack so many seconds: now, or when the gathering ends."""
    short = {name: seconds for name, seconds in missing.items() if seconds}
    if (gathered := _gathered.get()) is not None:
        gathered |= short
    elif short:
        said = "%d recordings are up to %.0f ms shorter than their headers say, and are read: %s"
        logger.warning(said, len(short), max(1000 * max(short.values()), 1), some(short))


@contextmanager
def gathering_shortfalls() -> Iterator[None]:
    """Make one warning of all those that this thread gives meanwhile."""
    token = _gathered.set(gathered := dict[str, float]())
    try:
        yield
    finally:
        _gathered.reset(token)
        warn_of_shortfalls(gathered)
