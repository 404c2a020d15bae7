"""Download a .tar.gz and unpack it as DIRECTORY, unless that is already there.

An interrupted download goes on from where it stopped, if the server allows it. For an archive
whose bytes may change, as GitHub's do, a content: checksum is what this prints in DIRECTORY:

    find . -type f | LC_ALL=C sort | xargs -d '\\n' sha256sum | sha256sum
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.outputs import Outputs, only_added_to
from asrkit.config import Settings, option, positional
from asrkit.importing.archives import fetch_corpus
from asrkit.importing.checksums import Checksum


@dataclass(frozen=True)
class Arguments:
    url: str = positional("The address of the .tar.gz.")
    directory: Path = positional("What the archive's one folder becomes.")
    checksum: str | None = option(
        None,
        "What the download must match: md5:, sha1: or sha256: and the archive's digest, or "
        "content: and that of its files.",
    )


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {"directory": only_added_to}


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    checksum = Checksum.parse(arguments.checksum) if arguments.checksum else None
    fetch_corpus(arguments.url, arguments.directory.absolute(), checksum)
