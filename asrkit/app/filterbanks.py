"""The filterbanks of a data directory, computed in parallel jobs."""

import logging
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from asrkit.app.sharding import ArkJobOptions, Work, write_features
from asrkit.audio import reading
from asrkit.audio.bandwidth import bandwidth_of, recordings_in
from asrkit.audio.chosen_tracks import with_tracks
from asrkit.audio.waveforms import LOWEST_RATE, ChannelOptions
from asrkit.config import option, to_flags
from asrkit.errors import UserError
from asrkit.features.extract import extract, name_at_speed
from asrkit.features.fbank import Fbank
from asrkit.formats.datadir import ORIGINALS, DataDir, write_labels
from asrkit.formats.tables import read_table, write_table
from asrkit.stored.normalization import write_normalization

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExtractionOptions(ChannelOptions):
    """Utterances"""

    speeds: tuple[float, ...] = option(
        (1.0,),
        "Speed perturbation: a copy for each factor, as in 0.9,1,1.1.",
        at_least=0.5,
        at_most=2,
    )
    sample: int = option(
        0, "If above 0, take only so many utterances, from all through the set.", at_least=0
    )
    bandwidth: float | None = option(
        None, "Remove what the audio holds above so many Hz.", at_least=LOWEST_RATE / 2
    )
    bandwidth_of: Path | None = option(
        None, "The training set's data directory. The audio is brought to its bandwidth."
    )

    def __post_init__(self) -> None:
        if not self.speeds or len(set(self.speeds)) < len(self.speeds):
            raise UserError("--speeds needs one or more different factors")


def write_filterbanks(
    source: Path, output: Path, options: ExtractionOptions, fbank: Fbank, jobs: ArkJobOptions
) -> None:
    if options.speeds != (1,) and source.resolve() == output.resolve():
        raise UserError("--speeds would overwrite DATA_DIR's tables", cure="Give another OUT_DIR.")
    data = DataDir.read(source)
    if options.sample:
        data = _sample_of(data, options.sample)
    data = with_tracks(data, options.track())
    if options.bandwidth_of and options.bandwidth_of.resolve() != source.resolve():
        found = bandwidth_of(recordings_in(options.bandwidth_of), fbank.options.sample_frequency)
        options = replace(options, bandwidth=options.bandwidth or found, bandwidth_of=None)
    utterances_of = data.utterances_by_recording()
    work = Work(
        lambda chosen: extract(
            data,
            {r: utterances_of[r] for r in chosen},
            fbank,
            options.speeds,
            options.chosen,
            options.bandwidth,
        ),
        durations=lambda: _seconds_of_recordings(data, source / "utt2dur"),
        command=["fbank", *to_flags(options, fbank.options), "--", str(source), str(output)],
        inputs=[source / "wav.scp", source / "segments"],
    )
    frames = write_features(list(utterances_of), work, output, jobs)
    if jobs.job:
        return
    if options.speeds != (1,):
        _write_perturbed_labels(data, source, options.speeds, output)
    minutes = sum(map(int, frames.values())) * fbank.options.frame_shift / 60_000
    logger.info("%s: %d utterances, %.1f minutes", output, len(frames), minutes)


def _seconds_of_recordings(data: DataDir, utt2dur: Path) -> dict[str, float]:
    """The speech in each, where tables or its file's size tell. No command is run to find out."""
    listed = read_table(utt2dur) if utt2dur.exists() else {}
    seconds: dict[str, float] = defaultdict(float)
    seconds_a_byte: dict[tuple[str, str], float] = {}

    def estimate(file: str) -> float:
        """Opening every file would take a fifth as long as the work, so one speaks for its like."""
        size, kind = os.path.getsize(file), (os.path.dirname(file), os.path.splitext(file)[1])
        if not seconds_a_byte.get(kind):
            seconds_a_byte[kind] = reading.measure(file).seconds / size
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
    return data.keep(names[len(names) * place // size] for place in range(size))


def _write_perturbed_labels(
    data: DataDir, source: Path, speeds: Sequence[float], output: Path
) -> None:
    copies = {name_at_speed(n, speed): (n, speed) for n in data.segments for speed in speeds}
    speakers = {copy: name_at_speed(data.speakers[n], speed) for copy, (n, speed) in copies.items()}
    transcripts: Mapping[str, str] | None = None
    if data.transcripts is not None:
        transcripts = {copy: data.transcripts[name] for copy, (name, _) in copies.items()}
    write_labels(output, speakers, transcripts)
    known = read_table(source / ORIGINALS) if (source / ORIGINALS).exists() else {}
    write_table(output / ORIGINALS, {copy: known.get(n, n) for copy, (n, _) in copies.items()})
    write_normalization(output, data.normalization)
