"""Hugging Face data sets in Parquet, with their audio inside or beside them."""

import hashlib
import io
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import soundfile

from asrkit.errors import UserError, collecting, import_extra, some
from asrkit.files import atomic_write
from asrkit.importing.clips import Clip, Imported, absolute, as_entry, tabulate
from asrkit.importing.manifests import ManifestOptions, choose_columns, clip_of, folders_beside

_SHARD_NUMBER = re.compile(r"[-_.]?\d+(-of-\d+(-[0-9a-f]+)?)?$")
_PLACE_IN_SPLIT = re.compile(r"(?:^|(?<=\D))(\d{1,6})(?:-of-(\d{1,6})(?:-[0-9a-f]+)?)?$")
_BATCH_ROWS = 32
# With the audio inside, these tell where it was cut from, and not what part of it to take.
_OF_THE_ORIGINAL = ("start", "end", "duration", "channel")


def shards_of_split(shards: Sequence[Path], folder: Path, split: str | None) -> list[Path]:
    """Choose one split's shards. Splits are never imported together, as one is the test set."""
    splits: dict[str, list[Path]] = {}
    for shard in shards:
        name = shard.parent.relative_to(folder) / _SHARD_NUMBER.sub("", shard.stem)
        splits.setdefault(name.as_posix(), []).append(shard)
    fitting = [name for name in splits if not split or f"/{split}/" in f"/{name}/"]
    if len(fitting) != 1:
        cause = f"has the splits {some(fitting or splits, 20)}"
        raise UserError(cause, where=folder, cure="Name one of them in --split.")
    return splits[fitting[0]]


def read_parquet(
    shards: Sequence[Path], options: ManifestOptions, audio_dir: Path, problems: list[UserError]
) -> Imported:
    """Import shards. Audio that is inside them goes to `audio_dir`, named by its content."""
    clips = []
    for shard in shards:
        for where, cells in _rows(shard, options):
            with collecting(problems, where):
                clips.append(_clip(cells, folders_beside(shard, options), audio_dir, where))
    return tabulate(clips, problems)


def missing_shards(shards: Sequence[Path]) -> list[UserError]:
    """Name the gaps among shards numbered from 0 or 1, as in `train-00000-of-00003` or `0000`."""
    places = [place for shard in shards if (place := _PLACE_IN_SPLIT.search(shard.stem))]
    numbers, totals = {int(p[1]) for p in places}, {int(p[2]) for p in places if p[2]}
    if len(totals) > 1:
        cause = f"holds shards of several versions of one split: {some(s.name for s in shards)}"
        raise UserError(cause, where=shards[0].parent, cure="Remove those of the older ones.")
    if totals:
        first = int(max(numbers) == max(totals))
        expected = range(first, first + max(totals))
    elif numbers & {0, 1}:
        expected = range(min(numbers), max(numbers) + 1)
    else:  # such as years
        return []
    stem, (start, end) = places[0].string, places[0].span(1)
    names = [f"{stem[:start]}{n:0{end - start}}{stem[end:]}" for n in expected if n not in numbers]
    cause = f"{len(names)} of its {len(expected)} shards are missing ({some(names)})"
    return [UserError(cause, where=shards[0].parent, cure="Download them.")] if names else []


def _rows(shard: Path, options: ManifestOptions) -> Iterator[tuple[str, dict[str, Any]]]:
    arrow, parquet = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))
    try:
        with shard.open("rb") as opened:
            file = parquet.ParquetFile(opened, buffer_size=2**20, pre_buffer=False)
            columns, number = _columns(file.schema_arrow, options, shard), 0
            for batch in file.iter_batches(
                _BATCH_ROWS, columns=[*{*columns.values()}], use_threads=False
            ):
                for row in batch.to_pylist():
                    number += 1
                    yield f"{shard}: row {number}", {role: row[n] for role, n in columns.items()}
    except (arrow.ArrowException, OSError) as error:
        cure = "Download it again; a clone of a data set needs Git LFS."
        raise UserError(f"cannot be read as Parquet ({error})", where=shard, cure=cure) from None


def _columns(schema: Any, options: ManifestOptions, shard: Path) -> dict[str, str]:
    """Choose the columns. Whatever its name, one with audio inside wins over one of paths."""
    inside = [
        f.name
        for f in schema
        if re.match(r"(large_)?binary|struct<.*\b(bytes|array):", str(f.type))
    ]
    if not options.audio_column and (len(inside) == 1 or "audio" in inside):
        options = replace(options, audio_column="audio" if "audio" in inside else inside[0])
    is_inside = options.audio_column in inside
    unwanted = [role for role in _OF_THE_ORIGINAL if is_inside and not options.given(role)]
    return choose_columns(schema.names, options, shard, without=unwanted)


def _clip(cells: dict[str, Any], folders: Sequence[Path], audio_dir: Path, where: str) -> Clip:
    audio = cells["audio"] if isinstance(cells["audio"], dict) else {"bytes": cells["audio"]}
    content, written = audio.get("bytes"), audio.get("path")
    if audio.get("array") is not None:
        content = _as_file(audio)
    if not isinstance(content, bytes):
        return clip_of(cells | {"audio": content or written}, folders, where)
    digest = hashlib.sha256(content).hexdigest()[:24]
    name = PurePosixPath(str(written or "").replace("\\", "/"))
    extension = name.suffix if re.fullmatch(r"\.\w{1,5}", name.suffix, re.ASCII) else ""
    path = absolute(audio_dir / digest[:2] / f"{digest}{extension}")
    if not os.path.exists(path):
        with atomic_write(path) as file:
            file.write(content)
    clip = clip_of(cells | {"audio": str(path)}, folders, where)
    # The path in the row gives the utterance its name, and is never opened or written.
    stem = name.stem if name.stem.isprintable() and name.stem.strip(".") else digest
    return replace(clip, audio=Path("/", digest[:8], f"{stem}.wav"), entry=as_entry(path))


def _as_file(audio: dict[str, Any]) -> bytes:
    """Encode audio that a data set holds as an array of samples."""
    try:
        samples, file = np.asarray(audio["array"], np.float32).T, io.BytesIO()
        soundfile.write(file, samples, audio["sampling_rate"], "FLOAT", format="AU")
    except (KeyError, TypeError, ValueError, soundfile.LibsndfileError):
        raise UserError("its audio is not an array with a sampling_rate") from None
    return file.getvalue()
