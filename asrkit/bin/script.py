"""What the Python scripts with Kaldi's and ESPnet1's names share. They are filters in pipes."""

import io
import signal
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from asrkit.errors import UserError


@contextmanager
def script(description: str | None) -> Iterator[ArgumentParser]:
    """Give a parser, write UTF-8 in any locale, and report errors without a traceback."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    parser = ArgumentParser(description=description)
    try:
        yield parser
        sys.stdout.flush()
    except (UserError, OSError) as error:
        sys.exit(f"{parser.prog}: error: {error}")


def input_file(word: str) -> Path | None:
    """None is the standard input."""
    return None if word == "-" else Path(word)
