"""What `transcribe` is given, as named waveforms: files, folders, manifests and standard input."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from urllib.parse import quote

import numpy as np

from asrkit.errors import UserError
from asrkit.features import audio, segmentation
from asrkit.features.waveforms import in_blocks
from asrkit.formats.datadir import DataDir
from asrkit.formats.segments import Segment
from asrkit.importing.folder_contents import recordings_in
from asrkit.importing.sources import SourceReader

_MANIFESTS = (".csv", ".tsv", ".jsonl", ".json", ".gz", ".parquet")


@dataclass(frozen=True)
class SpeechInput:
    label: str  # in the output: a file's path, or an utterance's id
    place: Path  # of its own output file, within --output-dir and without a suffix
    waveform: Callable[[int], Iterable[np.ndarray]]  # blocks of samples, at that sample rate
    file: Path | None = None

    def __str__(self) -> str:
        return self.label

    @property
    def stem(self) -> str:
        return self.place.name

    @contextmanager
    def named_in_warnings(self) -> Iterator[None]:
        """Of what is passed over while it is cut."""

        def named(record: logging.LogRecord) -> bool:
            record.msg, record.args = "%s: %s", (self.label, record.getMessage())
            return True

        segmentation.logger.addFilter(named)
        try:
            yield
        finally:
            segmentation.logger.removeFilter(named)


def speech_inputs(path: Path, reader: SourceReader) -> tuple[list[SpeechInput], list[UserError]]:
    """Return what can be transcribed, and what is wrong with the rest of a manifest."""

    def whole(file: Path, label: str, place: Path) -> SpeechInput:
        return SpeechInput(label, place, partial(_stream, file, reader.channel), file)

    if str(path) == "-":
        if sys.stdin.isatty():
            raise UserError(
                "- is the standard input, and that is a terminal", cure="Pipe audio in."
            )
        return [whole(Path("/dev/stdin"), "-", Path("stdin"))], []
    if (path / "wav.scp").exists() or (path.suffix.lower() in _MANIFESTS and path.is_file()):
        imported = reader.read(path)
        return list(utterance_inputs(imported.data, reader.channel)), imported.problems
    if path.is_dir():
        files = recordings_in(path)
        return [whole(f, str(f), f.relative_to(path).with_name(f.stem)) for f in files], []
    return [whole(path, str(path), Path(path.stem))], []


def _stream(file: Path, channel: int | None, sample_rate: int) -> Iterable[np.ndarray]:
    return audio.stream_audio(file, sample_rate, channel)


def utterance_inputs(data: DataDir, channel: int | None) -> Iterator[SpeechInput]:
    by_recording = data.utterances_by_recording()

    @lru_cache(maxsize=1)  # a recording's utterances come together, and it is decoded once
    def decoded(recording: str) -> tuple[dict[int | None, np.ndarray], audio.AudioInfo]:
        segments = [data.segments[name] for name in by_recording[recording]]
        return audio.read_channels(
            data.recordings[recording], lambda n: {s.channel_among(n, channel) for s in segments}
        )

    def excerpt(segment: Segment, sample_rate: int) -> Iterable[np.ndarray]:
        entry = data.recordings[segment.recording]
        if replace(segment, channel=None) == Segment(segment.recording) and entry[-1:] != "|":
            return _stream(Path(entry), segment.channel_among(1, channel), sample_rate)
        waveforms, info = decoded(segment.recording)
        waveform = waveforms[segment.channel_among(info.channels, channel)]
        return in_blocks(audio.cut(waveform, info.rate, segment), info.rate, sample_rate)

    for name in (name for names in by_recording.values() for name in names):
        place = Path(quote(name, safe="") if "/" in name or name in (".", "..") else name)
        yield SpeechInput(name, place, partial(excerpt, data.segments[name]))
