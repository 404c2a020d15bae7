"""Download a .tar.gz and unpack it as DIRECTORY, unless that is already there.

An interrupted download goes on from where it stopped, if the server allows it.
"""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrkit.config import Settings, positional
from asrkit.errors import UserError
from asrkit.importing.archives import download, unpack

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    url: str = positional("The archive.")
    directory: Path = positional("What the archive's one folder becomes.")


OPTIONS = (Arguments,)


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    url, directory = arguments.url, arguments.directory.absolute()
    if directory.is_dir():
        logger.info("using %s", directory)
        return
    archive = directory.with_name(f"{directory.name}.tar.gz.download")
    directory.parent.mkdir(parents=True, exist_ok=True)
    logger.info("downloading %s", url)
    try:
        download(url, archive)
    except ConnectionError as error:
        cure = (
            f"Run again when online, or fetch it elsewhere and unpack it so that its folder is "
            f"{directory}. Recipes also look for {directory.name}/ in --datadir and in "
            "$ASRKIT_CORPORA."
        )
        raise UserError(f"cannot be downloaded ({error})", where=url, cure=cure) from None
    try:
        unpack(archive, directory)
    except UserError as error:
        archive.unlink()
        raise UserError(str(error), where=url, cure="It was discarded; run again.") from None
    archive.unlink()
