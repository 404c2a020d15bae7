"""Download a .tar.gz and unpack it as DIRECTORY, unless that is already there.

An interrupted download goes on from where it stopped, if the server allows it.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.config import Settings, positional
from asrkit.importing.archives import fetch_corpus


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    url: str = positional("The archive.")
    directory: Path = positional("What the archive's one folder becomes.")


OPTIONS = (Arguments,)


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    fetch_corpus(arguments.url, arguments.directory.absolute())
