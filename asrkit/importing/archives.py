"""Fetching and unpacking a corpus, so that it is either wholly there or not at all."""

import gzip
import http.client
import logging
import shutil
import tarfile
import tempfile
import urllib.error
import urllib.request
import zlib
from http import HTTPStatus
from pathlib import Path, PurePosixPath

from asrkit.errors import UserError
from asrkit.importing.checksums import Checksum

logger = logging.getLogger(__name__)
_ATTEMPTS, _TIMEOUT_SECONDS = 3, 30


def fetch_corpus(url: str, directory: Path, checksum: Checksum | None = None) -> None:
    """Download a .tar.gz and unpack it as `directory`, unless that is already there."""
    if directory.is_dir():
        logger.info("using %s", directory)
        return
    archive = directory.with_name(f"{directory.name}.tar.gz.download")
    logger.info("downloading %s", url)
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        download(url, archive)
        unpack(archive, directory, checksum)
    except ConnectionError as error:
        cure = (
            f"Run again when online, or fetch it elsewhere and unpack it so that its folder is "
            f"{directory}. Recipes also look for {directory.name}/ in --datadir and in "
            "$ASRKIT_CORPORA."
        )
        raise UserError(f"cannot be downloaded ({error})", where=url, cure=cure) from None
    except OSError as error:
        cause = f"cannot be written ({error.strerror or error})"
        cure = "What was downloaded is kept; make room or fix the path, and run again."
        raise UserError(cause, where=directory, cure=cure) from None
    except UserError as error:
        archive.unlink()
        cure = "It was discarded; run again. If that recurs, the server has another file."
        raise UserError(str(error), where=url, cure=cure) from None
    archive.unlink()


def download(url: str, path: Path) -> None:
    """Continue `path` from where an earlier try left it. Raises ConnectionError if none ends."""
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            _continue_download(url, path)
            return
        except (urllib.error.URLError, ValueError) as error:
            raise ConnectionError(getattr(error, "reason", error)) from None
        except (ConnectionError, TimeoutError, http.client.HTTPException) as error:
            if attempt == _ATTEMPTS:
                raise ConnectionError(f"the connection kept breaking: {error!r}") from None
            logger.warning("the download broke off; continuing it")


def _continue_download(url: str, path: Path) -> None:
    have = path.stat().st_size if path.exists() else 0
    request = urllib.request.Request(url, headers={"Range": f"bytes={have}-"} if have else {})
    try:
        response = urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS)
    except urllib.error.HTTPError as error:
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # there is nothing beyond what we have
        raise
    with (
        response,
        path.open("ab" if response.status == HTTPStatus.PARTIAL_CONTENT else "wb") as file,
    ):
        shutil.copyfileobj(response, file)
        if getattr(response, "length", None):
            raise http.client.IncompleteRead(b"", response.length)


def unpack(archive: Path, directory: Path, checksum: Checksum | None = None) -> None:
    """Make `directory` from a .tar.gz, or from the one folder in it.

    Only plain files are taken, and only inside the directory: no links, devices or `..`.
    """
    if checksum:
        checksum.verify_archive(archive)
    with tempfile.TemporaryDirectory(dir=directory.parent, prefix=".unpacking.") as temporary:
        root = Path(temporary, "content")
        root.mkdir()
        try:
            with gzip.open(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as members:
                for member in members:
                    _extract(members, member, root)
                while stream.read(2**20):  # gzip checks its sum only at the very end
                    pass
        except (EOFError, gzip.BadGzipFile, tarfile.TarError, zlib.error) as error:
            raise UserError(f"is not a whole .tar.gz ({error})") from None
        inside = list(root.iterdir())
        content = inside[0] if len(inside) == 1 and inside[0].is_dir() else root
        if checksum:
            checksum.verify_content(content)
        content.rename(directory)


def _extract(members: tarfile.TarFile, member: tarfile.TarInfo, root: Path) -> None:
    name = PurePosixPath(member.name)
    if name.is_absolute() or ".." in name.parts or not (member.isfile() or member.isdir()):
        raise UserError(f"holds '{member.name}', which is not a plain file inside it")
    if source := members.extractfile(member):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        with (root / name).open("wb") as file:
            shutil.copyfileobj(source, file)
