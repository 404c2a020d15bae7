"""Speak a text into a data directory, in many voices, speeds, rooms and noises.

The voices are eSpeak NG's, Piper's or any other program's. The audio is kept in OUT_DIR/audio, so a
second run makes only what is missing, and the same seed gives the same speech with any --nj.
"""

import hashlib
import logging
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import soundfile

from asrkit.audio.reading import read_audio
from asrkit.commands.outputs import Outputs, data_directory
from asrkit.commands.sharding import JobOptions
from asrkit.commands.steps import (
    Step,
    given_files,
)
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError
from asrkit.files import atomic_write
from asrkit.formats.datadir import DataDir
from asrkit.formats.tables import read_table, write_table
from asrkit.launch.submit import ASRKIT, balanced_shards, run_array
from asrkit.provenance.ledger import Ledger
from asrkit.speaking.recording import RecordingOptions, Studio
from asrkit.speaking.takes import Take, TakeOptions, plan_takes
from asrkit.speaking.voices import Voice, voices_named
from asrkit.text.normalize import Normalization, NormalizationOptions

logger = logging.getLogger(__name__)
_LARGEST_GROUP = 100  # takes; an interrupted job loses no more


@dataclass(frozen=True)
class SpeakingArguments:
    """Arguments"""

    text: Path = positional("What to say: a sentence a line.")
    out_dir: Path = positional("The directory to write. Any earlier tables go to its .backup.")
    voices: str = option(
        "",
        "Voices, with commas between; each entry gets an equal share. espeak is all of eSpeak NG's "
        "for --language, espeak:LANGUAGE[+VARIANT] some of them, piper:VOICE a name or an .onnx "
        "file, and program:VOICE one of --program's. If not given, --program's own or espeak.",
    )
    program: str | None = option(
        None,
        "A command that reads a sentence on its standard input, and writes audio to {wav} or to "
        "its standard output. It may also take {voice} and {tempo}. No shell runs it.",
    )
    normalize_like: Path | None = option(
        None, "A data directory, whose text normalisation TEXT gets in place of --normalize."
    )

    def __post_init__(self) -> None:
        if self.text.resolve() == (self.out_dir / "text").resolve():
            cure = "Give another output directory."
            raise UserError("would be overwritten", where=self.text, cure=cure)


@dataclass(frozen=True)
class SpeakingJobs(JobOptions):
    """Jobs"""

    job: int | None = option(None, "Do only this job. The command passes it to itself.", at_least=1)


OPTIONS = (SpeakingArguments, TakeOptions, RecordingOptions, NormalizationOptions, SpeakingJobs)


def run(settings: Settings) -> None:
    arguments, jobs = settings.get(SpeakingArguments), settings.get(SpeakingJobs)
    own = settings.get(NormalizationOptions).build()
    normalize = Normalization.of_directory(like) if (like := arguments.normalize_like) else own
    takes = plan_takes(arguments.text, _voices(settings), settings.get(TakeOptions), normalize)
    archive = _Archive(arguments.out_dir.absolute(), Studio(settings.get(RecordingOptions)))
    left = [take for take in takes if not archive.file_of(take).exists()]
    if jobs.job:
        listed = read_table(archive.listing(jobs.job))
        archive.record(take for take in left if take.id in listed)
        return
    logger.info("speaking %d of %d utterances", len(left), len(takes))
    if left and (jobs.nj > 1 or jobs.cmd):
        _launch(_in_groups(left), archive, settings)
    else:
        archive.record(left)
    tables = {
        "wav.scp": {take.id: str(archive.file_of(take)) for take in takes},
        "text": {take.id: take.transcript for take in takes},
        "utt2spk": {take.id: take.voice.name for take in takes},
    }
    DataDir(tables, normalize.steps).write(arguments.out_dir)


def _voices(settings: Settings) -> list[list[Voice]]:
    arguments, language = (
        settings.get(SpeakingArguments),
        settings.get(NormalizationOptions).language,
    )
    entries = [*filter(None, map(str.strip, arguments.voices.split(",")))]
    entries = entries or ["program" if arguments.program else "espeak"]
    if arguments.program and not any(entry.startswith("program") for entry in entries):
        raise UserError("--voices has none of --program's", cure="Add program or program:VOICE.")
    return [voices_named(entry, language or "en", arguments.program) for entry in entries]


@dataclass(frozen=True)
class _Archive:
    """A take's file is named by all that decides its sound."""

    directory: Path
    studio: Studio

    def file_of(self, take: Take) -> Path:
        voice = take.voice.name, take.voice.edition
        described = ascii((take.spoken, voice, take.tempo, take.seed, self.studio.edition))
        name = hashlib.sha256(described.encode()).hexdigest()[:24]
        return self.directory / "audio" / name[:2] / f"{name}.flac"

    def listing(self, job: int) -> Path:
        return self.directory / "split" / f"ids.{job}"

    def record(self, takes: Iterable[Take]) -> None:
        for group in _in_groups(takes):
            with tempfile.TemporaryDirectory() as folder:
                lines, voice = [take.spoken for take in group], group[0].voice
                files = voice.say(lines, group[0].tempo, Path(folder))
                for take, said in zip(group, files, strict=True):
                    self._record(take, said)

    def _record(self, take: Take, said: Path) -> None:
        try:
            samples, rate = read_audio(said)
            if not samples.any():
                raise UserError("it is silent", cure="Take a voice of its language, or respell it.")
        except UserError as error:
            raise error.at(f"'{take.transcript}' as {take.voice.name} said it") from None
        recorded = self.studio.record(samples, rate, take.seed)
        with atomic_write(self.file_of(take)) as file:
            soundfile.write(file, recorded, self.studio.options.sample_rate, format="FLAC")


def _in_groups(takes: Iterable[Take]) -> list[list[Take]]:
    """Of one voice and one tempo, which one start of a program can say."""
    alike = defaultdict(list)
    for take in takes:
        alike[take.voice, take.tempo].append(take)
    size = _LARGEST_GROUP
    return [group[at : at + size] for group in alike.values() for at in range(0, len(group), size)]


def _launch(groups: Sequence[Sequence[Take]], archive: _Archive, settings: Settings) -> None:
    jobs = settings.get(SpeakingJobs)
    letters = [sum(len(take.spoken) for take in group) for group in groups]
    shards = balanced_shards(letters, min(jobs.nj, len(groups)))
    listings = [archive.listing(job) for job in range(1, len(shards) + 1)]
    for listing, shard in zip(listings, shards, strict=True):
        write_table(listing, {take.id: "" for take in chain(*(groups[i] for i in shard))})
    run_array(
        jobs.cmd,
        len(shards),
        log=lambda job: archive.directory / "log" / f"speak.{job}.log",
        command=lambda job: [*ASRKIT, "speak", f"--job={job}", *settings.argv],
        inputs=listings,
    )


OUTPUTS: Outputs = {"out_dir": data_directory}


def step(settings: Settings, ledger: Ledger) -> Step:
    options, takes = settings.get(SpeakingArguments), settings.get(TakeOptions)
    outputs = [options.out_dir / "wav.scp", options.out_dir / "text"]
    return Step(
        outputs,
        given_files(text=options.text, carriers=takes.carriers, respellings=takes.respellings),
    )
