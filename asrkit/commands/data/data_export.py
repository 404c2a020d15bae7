"""Write a data directory as Lhotse's manifests, for icefall, NeMo and other toolkits.

OUT_DIR gets recordings.jsonl.gz, supervisions.jsonl.gz and cuts.jsonl.gz, which has a cut for each
utterance. The audio stays where it is.
"""

import gzip
import json
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asrkit.audio.reading import AudioInfo
from asrkit.audio.survey import survey
from asrkit.commands.outputs import Output, Outputs
from asrkit.config import Settings, positional
from asrkit.errors import UserError
from asrkit.files import write_together
from asrkit.formats.inspection import read_data_tables
from asrkit.formats.wav_entries import without_speed

logger = logging.getLogger(__name__)
Row = dict[str, Any]


@dataclass(frozen=True)
class Arguments:
    data_dir: Path = positional("The data directory to export.")
    out_dir: Path = positional("The folder that gets Lhotse's manifests.")


def _manifests(directory: Path, settings: Settings) -> list[Output]:
    return [directory / f"{kind}.jsonl.gz" for kind in ("recordings", "supervisions", "cuts")]


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {"out_dir": _manifests}


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    directory, output = arguments.data_dir, arguments.out_dir
    data = read_data_tables(directory)
    if not data.recordings:
        raise UserError("has no wav.scp", where=directory, cure="Features are not exported.")
    found = survey(data)
    found.raise_problems()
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
    manifests = {"recordings": [*recordings.values()], "supervisions": supervisions, "cuts": cuts}
    write_together({output / f"{kind}.jsonl.gz": _packed(rows) for kind, rows in manifests.items()})
    logger.info("%s: %d cuts of %d recordings", output, len(cuts), len(recordings))


def _recording(name: str, entry: str, info: AudioInfo) -> Row:
    entry, speed = without_speed(entry)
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
