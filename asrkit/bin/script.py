"""What the Python scripts with Kaldi's and ESPnet1's names share. They are filters in pipes."""

import io
import os
import signal
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from asrkit.errors import UserError


@contextmanager
def script(description: str | None, add_help: bool = True) -> Iterator[ArgumentParser]:
    """Give a parser, write UTF-8 in any locale, and report errors without a traceback."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    parser = ArgumentParser(description=description, add_help=add_help)
    try:
        yield parser
        sys.stdout.flush()
    except (UserError, OSError) as error:
        sys.exit(f"{parser.prog}: error: {error}")


def input_file(word: str) -> Path | None:
    """Return a file's path, or None for -, the standard input."""
    return None if word == "-" else Path(word)


def columns(span: str) -> slice:
    """Parse Kaldi's `-f 2`, `-f 2-` or `-f 2-3`, which count from 1."""
    first, dash, last = span.partition("-")
    return slice(int(first or 1) - 1, (int(last) if last else None) if dash else int(first))


def hand_over_to_the_original() -> None:
    """Run the program that this script is named after instead, if it is anywhere on the PATH."""
    for directory in os.get_exec_path():
        program = Path(directory, Path(sys.argv[0]).name)
        is_ours = program.resolve().with_name("thin.sh").exists()
        if os.access(program, os.X_OK) and program.is_file() and not is_ours:
            os.execv(program, [str(program), *sys.argv[1:]])
