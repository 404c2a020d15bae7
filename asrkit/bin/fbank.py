"""Compute Kaldi's filterbanks for a data directory, into OUT_DIR/feats.scp.

--config reads Kaldi's conf/fbank.conf. With --speeds, OUT_DIR also gets the text, utt2spk and
spk2utt of the perturbed copies.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from asrkit.app.sharding import ArkJobOptions, Work, write_features
from asrkit.config import Settings, option, positional, to_flags
from asrkit.errors import UserError
from asrkit.features import audio
from asrkit.features.extract import extract, name_at_speed
from asrkit.features.fbank import Fbank, FbankOptions
from asrkit.formats.datadir import DataDir, group_by, write_labels
from asrkit.formats.tables import read_table

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("Holds wav.scp, and perhaps segments, text and utt2spk.")
    out_dir: Path = positional("Gets the archives, feats.scp and utt2num_frames.")
    speeds: tuple[float, ...] = option(
        (1.0,), "Speed perturbation: one copy for each, as in 0.9,1,1.1.", at_least=0.5, at_most=2
    )
    sample: int = option(
        0, "If above 0, take only so many utterances, from all through the set.", at_least=0
    )

    def __post_init__(self) -> None:
        if not self.speeds or len(set(self.speeds)) < len(self.speeds):
            raise UserError("--speeds needs one or more different factors")
        if self.speeds != (1,) and self.data_dir.resolve() == self.out_dir.resolve():
            raise UserError(
                "--speeds would overwrite DATA_DIR's tables", cure="Give another OUT_DIR."
            )


OPTIONS = (Arguments, FbankOptions, ArkJobOptions)


def run(settings: Settings) -> None:
    arguments, jobs = settings.get(Arguments), settings.get(ArkJobOptions)
    data, fbank = DataDir.read(arguments.data_dir), Fbank(settings.get(FbankOptions))
    if arguments.sample:
        data = _sample_of(data, arguments.sample)
    recording_of = {name: segment.recording for name, segment in data.segments.items()}
    utterances_of = group_by(data.segments, recording_of)
    directories = [str(arguments.data_dir), str(arguments.out_dir)]
    work = Work(
        lambda chosen: extract(
            data, {r: utterances_of[r] for r in chosen}, fbank, arguments.speeds
        ),
        durations=lambda: _seconds_of_recordings(data, arguments.data_dir / "utt2dur"),
        command=["fbank", *to_flags(arguments, fbank.options), "--", *directories],
        inputs=[arguments.data_dir / "wav.scp", arguments.data_dir / "segments"],
    )
    frames = write_features(list(utterances_of), work, arguments.out_dir, jobs)
    if jobs.job:
        return
    if arguments.speeds != (1,):
        _write_perturbed_labels(data, arguments)
    minutes = sum(map(int, frames.values())) * fbank.options.frame_shift / 60_000
    logger.info("%s: %d utterances, %.1f minutes", arguments.out_dir, len(frames), minutes)


def _seconds_of_recordings(data: DataDir, utt2dur: Path) -> dict[str, float]:
    """The speech in each, where tables or its file's size tell. No command is run to find out."""
    listed = read_table(utt2dur) if utt2dur.exists() else {}
    seconds: dict[str, float] = defaultdict(float)
    seconds_a_byte: dict[tuple[str, str], float] = {}

    def estimate(file: str) -> float:
        """Opening every file would take a fifth as long as the work, so one speaks for its like."""
        size, kind = os.path.getsize(file), (os.path.dirname(file), os.path.splitext(file)[1])
        if not seconds_a_byte.get(kind):
            seconds_a_byte[kind] = audio.measure(file).seconds / size
        return size * seconds_a_byte[kind]

    for name, segment in data.segments.items():
        entry = data.recordings[segment.recording]
        with suppress(UserError, ValueError, OSError):  # a job will name bad audio, all together
            if segment.end is not None:
                seconds[segment.recording] += segment.end - segment.start
            elif name in listed or not entry.endswith("|"):
                own = listed.get(name) or segment.seconds(estimate(entry))
                seconds[segment.recording] += float(own)
    return seconds


def _sample_of(data: DataDir, size: int) -> DataDir:
    names = list(data.segments)
    chosen = (names[len(names) * place // size] for place in range(size))
    return replace(data, segments={name: data.segments[name] for name in chosen})


def _write_perturbed_labels(data: DataDir, arguments: Arguments) -> None:
    copies = {
        name_at_speed(n, speed): (n, speed) for n in data.segments for speed in arguments.speeds
    }
    speakers = {copy: name_at_speed(data.speakers[n], speed) for copy, (n, speed) in copies.items()}
    transcripts: Mapping[str, str] | None = None
    if data.transcripts is not None:
        transcripts = {copy: data.transcripts[name] for copy, (name, _) in copies.items()}
    write_labels(arguments.out_dir, speakers, transcripts)
