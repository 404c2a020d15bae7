"""Compute Kaldi's filterbanks for a data directory, into OUT_DIR/feats.scp.

--config reads Kaldi's conf/fbank.conf. With --speeds, OUT_DIR also gets the text, utt2spk,
spk2utt and utt2uniq of the perturbed copies.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from asrkit.audio import reading
from asrkit.audio.bandwidth import bandwidth_of, recordings_in
from asrkit.audio.chosen_tracks import with_tracks
from asrkit.audio.waveforms import MIN_SAMPLE_RATE, ChannelOptions
from asrkit.commands.inputs import Inputs, without_features
from asrkit.commands.outputs import Output, Outputs, features, only_added_to
from asrkit.commands.sharding import ArkJobOptions, Work, write_features
from asrkit.commands.steps import Step, audio_sources, config_sources, labelled_audio_sources
from asrkit.config import Settings, option, positional, to_dict, to_flags
from asrkit.errors import UserError
from asrkit.features.extract import extract, name_at_speed
from asrkit.features.fbank import Fbank, FbankOptions
from asrkit.formats.datadir import ORIGINALS, DataDir, write_labels
from asrkit.formats.tables import read_table, write_table
from asrkit.provenance.ledger import Ledger
from asrkit.stored.normalization import NORMALIZATION, write_normalization

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments(ChannelOptions):
    data_dir: Path = positional("The data directory: wav.scp, and perhaps segments and labels.")
    out_dir: Path = positional("The folder that gets the archives, feats.scp and utt2num_frames.")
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
        None, "Remove what the audio holds above so many Hz.", at_least=MIN_SAMPLE_RATE / 2
    )
    bandwidth_of: Path | None = option(
        None, "The training set's data directory. The audio is brought to its bandwidth."
    )
    htk_compat: bool = option(
        False, "Accepted for Kaldi's sake without --use-energy, where it changes nothing."
    )

    def __post_init__(self) -> None:
        if not self.speeds or len(set(self.speeds)) < len(self.speeds):
            raise UserError("--speeds needs one or more different factors")


def _features_and_labels(directory: Path, settings: Settings) -> Iterator[Output]:
    yield from features(directory, settings)
    if settings.get(Arguments).speeds != (1,):
        labels = "text", "utt2spk", "spk2utt", ORIGINALS, NORMALIZATION
        yield from (directory / name for name in labels)


OPTIONS = (Arguments, FbankOptions, ArkJobOptions)
OUTPUTS: Outputs = {"out_dir": _features_and_labels, "log_dir": only_added_to}
INPUTS: Inputs = {"data_dir": without_features, "bandwidth_of": without_features}
INERT = ("allow-downsample", "allow-upsample")  # audio at another rate is always resampled


def step(settings: Settings, ledger: Ledger) -> Step:
    options = settings.get(Arguments)
    read = audio_sources if options.speeds == (1,) else labelled_audio_sources
    sources = [*read(options.data_dir), *config_sources(settings)]
    return Step(sources, settings=to_dict(settings.get(FbankOptions)))


def run(settings: Settings) -> None:
    options, jobs = settings.get(Arguments), settings.get(ArkJobOptions)
    source, output, fbank = options.data_dir, options.out_dir, Fbank(settings.get(FbankOptions))
    if options.htk_compat and fbank.options.use_energy:
        raise UserError("htk-compat, which puts the energy last, is not supported with use-energy")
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
    """Estimate each recording's seconds of speech from tables or file sizes, running no command."""
    listed = read_table(utt2dur) if utt2dur.exists() else {}
    seconds: dict[str, float] = defaultdict(float)
    seconds_a_byte: dict[tuple[str, str], float] = {}

    def estimate(file: str) -> float:
        """Open one file of each folder and suffix: opening all would add a fifth to the work."""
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
