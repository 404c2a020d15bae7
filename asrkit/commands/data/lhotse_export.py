"""A data directory as Lhotse's manifests."""

import gzip
import json
import logging
import os
from pathlib import Path
from typing import Any

from asrkit.audio.reading import AudioInfo
from asrkit.audio.survey import Survey
from asrkit.errors import UserError
from asrkit.files import write_together
from asrkit.formats.datadir import DataDir
from asrkit.formats.wav_entries import without_speed
from asrkit.provenance.wav_commands import member_in

logger = logging.getLogger(__name__)
Row = dict[str, Any]
MANIFESTS = ("recordings", "supervisions", "cuts")


def write_manifests(data: DataDir, found: Survey, output: Path) -> None:
    recordings = {
        n: _recording(n, data.recordings[n], info) for n, info in found.recordings.items()
    }
    supervisions, cuts = [], []
    for name, segment in data.segments.items():
        recording, speaker = recordings[segment.recording], data.speakers[name]
        channels = (
            recording["channel_ids"] if found.channels[name] is None else [found.channels[name]]
        )
        extent = {
            "id": name,
            "start": segment.start,
            "duration": round(found.seconds[name], 8),
            "channel": channels if len(channels) > 1 else channels[0],
        }
        labels = {
            "recording_id": segment.recording,
            "text": (data.transcripts or {}).get(name),
            "speaker": speaker,
            "gender": data.tables.get("spk2gender", {}).get(speaker),
            "language": data.tables.get("utt2lang", {}).get(name),
        }
        supervision = extent | {key: value for key, value in labels.items() if value is not None}
        supervisions.append(supervision)
        content = {"supervisions": [supervision | {"start": 0.0}], "recording": recording}
        cuts.append(extent | content | {"type": "MultiCut" if len(channels) > 1 else "MonoCut"})
    manifests = zip(MANIFESTS, ([*recordings.values()], supervisions, cuts), strict=True)
    write_together({output / f"{kind}.jsonl.gz": _packed(rows) for kind, rows in manifests})
    logger.info("%s: %d cuts of %d recordings", output, len(cuts), len(recordings))


def _recording(name: str, entry: str, info: AudioInfo) -> Row:
    entry, speed = without_speed(entry)
    if member_in(entry):
        cure = "Give --format webdataset."
        raise UserError("Lhotse's manifests cannot name audio in a shard", where=name, cure=cure)
    channels, samples = list(range(info.channels)), round(info.seconds * info.rate)
    source = {"type": "file", "channels": channels, "source": os.path.abspath(entry)}
    if entry.endswith("|"):
        source |= {"type": "command", "source": entry[:-1].strip()}
    transforms = {"transforms": [{"name": "Speed", "kwargs": {"factor": speed}}]}
    return {
        "id": name,
        "sources": [source],
        "sampling_rate": info.rate,
        "num_samples": samples,
        "duration": samples / info.rate,
        "channel_ids": channels,
        **(transforms if speed != 1 else {}),
    }


def _packed(rows: list[Row]) -> bytes:
    lines = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    return gzip.compress(lines.encode(), mtime=0)
