"""WebDataset: tar shards in which the files of a sample share their name up to the first dot."""

import io
import json
import tarfile
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from asrkit.errors import UserError, collecting
from asrkit.files import decode_chunks
from asrkit.importing.clips import Clip, Imported, absolute, as_entry, tabulate
from asrkit.importing.folder_contents import is_audio_extension
from asrkit.importing.manifests import ManifestOptions, as_text
from asrkit.importing.records import column_key

SUFFIXES = (".tar", ".tar.gz", ".tgz")  # the last two only to be refused by name
_TEXT = ("txt", "text", "transcript")
_MAX_TEXT_BYTES = 2**24


class _Member(NamedTuple):
    key: str
    extension: str
    offset: int
    content: bytes  # of text alone


def is_shard(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def read_webdataset(
    shards: Sequence[Path], options: ManifestOptions, problems: list[UserError]
) -> Imported:
    """Import shards. The audio stays in them."""
    clips = []
    for shard in map(absolute, shards):
        with collecting(problems, shard):
            for key, members in groupby(_members(shard), key=lambda member: member.key):
                files = {member.extension: member for member in members}
                with collecting(problems, where := f"{shard}: {key}"):
                    clips.append(_clip(shard, key, files, options, where))
    return tabulate(clips, problems)


def _members(shard: Path) -> Iterator[_Member]:
    if shard.suffix != ".tar":
        cure = "Unpack it to a NAME.tar, as gunzip does."
        raise UserError("an utterance cannot be read alone from a compressed shard", cure=cure)
    try:
        with tarfile.open(shard, "r:") as archive:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                path = PurePosixPath(member.name)
                stem, _, extension = path.name.partition(".")
                if member.isdir() or not stem:  # such as macOS's ._NAME
                    continue
                if not member.isfile() or member.issparse():
                    raise UserError(f"its '{path}' is a link or sparse", cure="Pack it whole.")
                is_text = extension.lower() in (*_TEXT, "json") and member.size <= _MAX_TEXT_BYTES
                file = archive.extractfile(member) if is_text else None
                key, content = str(path.with_name(stem)), file.read() if file else b""
                yield _Member(key, extension.lower(), member.offset_data, content)
            if archive.offset + tarfile.BLOCKSIZE > shard.stat().st_size:
                raise tarfile.ReadError("it is cut short")
    except (tarfile.TarError, OSError) as error:
        raise UserError(f"cannot be read as tar ({error})", cure="Download it again.") from None


def _clip(
    shard: Path, key: str, files: dict[str, _Member], options: ManifestOptions, where: str
) -> Clip:
    """The text, speaker, id and language are files of their own, or keys in a .json."""
    chosen = options.audio_column
    audio = [e for e in files if (e == chosen.lower() if chosen else is_audio_extension(e))]
    if len(audio) != 1:
        cause = f"it has {len(audio)} audio files among {', '.join(files)}"
        raise UserError(cause, cure="Name its extension in --audio-column.")
    try:
        texts = {e: "".join(decode_chunks(io.BytesIO(m.content))) for e, m in files.items()}
        described: Any = json.loads(texts.get("json") or "{}")
        cells = {column_key(name): value for name, value in described.items()}
    except (AttributeError, RecursionError, ValueError) as error:
        raise UserError(f"its text is not UTF-8, or its JSON is no object ({error})") from None
    if extension := next(filter(texts.__contains__, _TEXT), None):
        cells["text"] = texts[extension]

    def cell(role: str) -> str:
        return as_text(next((cells[n] for n in options.names(role) if n in cells), None), role)

    name = Path("/", shard.parent.name, shard.stem, f"{key.replace('/', '-')}.wav")  # never opened
    entry = as_entry(Path(f"{shard}:{files[audio[0]].offset}"))
    text = " ".join(cell("text").splitlines())
    return Clip(
        where, name, text, cell("speaker"), cell("id"), entry=entry, language=cell("language")
    )
