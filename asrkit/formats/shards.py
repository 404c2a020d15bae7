"""WebDataset's tar shards, whose audio is read where it lies.

An entry of wav.scp names a member as `shard.tar:OFFSET`, in Kaldi's way: the offset is that of its
content, which follows its header.
"""

import io
import os
import tarfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import BinaryIO

from asrkit.errors import UserError
from asrkit.files import atomic_write
from asrkit.provenance.wav_commands import member_in


def open_audio(entry: str | Path) -> BinaryIO:
    """Open a file, or a member of a shard, unbuffered."""
    if not (member := member_in(str(entry))):
        return io.FileIO(entry)
    with open(member[0], "rb", buffering=0) as shard:
        shard.seek(max(member[1] - tarfile.BLOCKSIZE, 0))
        try:
            size = tarfile.TarInfo.frombuf(shard.read(tarfile.BLOCKSIZE), "utf-8", "replace").size
        except tarfile.HeaderError:
            size = -1
        if not 0 <= size <= os.fstat(shard.fileno()).st_size - member[1]:
            cure = "The shard is damaged or has changed; import it again."
            raise UserError("no whole member of the shard is here", where=entry, cure=cure)
        return io.BytesIO(shard.read(size))


def is_there(entry: str | Path) -> bool:
    """Tell whether a regular file is there: this one, or the shard of this member."""
    return os.path.isfile((member_in(str(entry)) or [entry])[0])


def write_shard(path: Path, samples: Iterable[tuple[str, Mapping[str, bytes]]]) -> None:
    """Write each sample's files, given by their extensions, under its key."""
    with atomic_write(path) as file, tarfile.open(fileobj=file, mode="w|") as shard:
        for key, files in samples:
            for extension, content in files.items():
                (member := tarfile.TarInfo(f"{key}.{extension}")).size = len(content)
                shard.addfile(member, io.BytesIO(content))
