"""A data directory as WebDataset's shards."""

import io
import json
import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import islice
from pathlib import Path
from urllib.parse import quote

import soundfile

from asrkit.audio.recording import Recording
from asrkit.audio.survey import Survey
from asrkit.audio.waveforms import join
from asrkit.formats.datadir import LANGUAGES, DataDir
from asrkit.formats.segments import Segment
from asrkit.formats.shards import write_shard
from asrkit.importing.folder_contents import is_audio_extension

logger = logging.getLogger(__name__)
SHARD_SECONDS = 36_000


def write_shards(data: DataDir, found: Survey, output: Path) -> None:
    size = math.ceil(len(data) / max(math.ceil(sum(found.seconds.values()) / SHARD_SECONDS), 1))
    count, samples = math.ceil(len(data) / size), _samples(data, found)
    for number in range(count):
        write_shard(output / f"shard-{number:06}-of-{count:06}.tar", islice(samples, size))
    logger.info("%s: %d utterances in %d shards", output, len(data), count)


def _samples(data: DataDir, found: Survey) -> Iterator[tuple[str, Mapping[str, bytes]]]:
    """Yield each utterance's key and files. A whole file is copied, and a part becomes FLAC."""
    for recording, names in data.utterances_by_recording().items():
        entry, segments = data.recordings[recording], [data.segments[name] for name in names]
        with closing(Recording(entry, segments, None)) as opened:
            for name, segment in zip(names, segments, strict=True):
                is_whole = not (segment.start or segment.end) and found.channels[name] is None
                if is_whole and is_audio_extension(extension := Path(entry).suffix[1:].lower()):
                    audio = {extension: Path(entry).read_bytes()}
                else:
                    audio = {"flac": _as_flac(opened, segment)}
                yield quote(name, safe="").replace(".", "%2E"), audio | _labels(data, name)


def _as_flac(recording: Recording, segment: Segment) -> bytes:
    samples = join(recording.blocks(segment)).clip(-1, 1)
    soundfile.write(file := io.BytesIO(), samples, recording.rate, "PCM_24", format="FLAC")
    return file.getvalue()


def _labels(data: DataDir, name: str) -> dict[str, bytes]:
    about = {"id": name, "speaker": data.speakers[name]}
    if language := data.tables.get(LANGUAGES, {}).get(name):
        about["language"] = language
    text = {"txt": data.transcripts[name].encode()} if data.transcripts is not None else {}
    return text | {"json": json.dumps(about, ensure_ascii=False).encode()}
