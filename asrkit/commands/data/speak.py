"""Speak a text into a data directory, in many voices, speeds, rooms and noises.

The voices are eSpeak NG's, Piper's or any other program's. The audio is kept in OUT_DIR/audio, so a
second run makes only what is missing, and the same seed gives the same speech with any --nj.
"""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrkit.commands.outputs import Outputs, data_directory
from asrkit.commands.sharding import OwnJobOptions, items_of_job, run_shards
from asrkit.commands.steps import Step, given_files
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError
from asrkit.formats.datadir import DataDir, require_another_directory
from asrkit.launch.submit import balanced_shards
from asrkit.provenance.ledger import Ledger
from asrkit.speaking.archive import Archive, in_groups
from asrkit.speaking.recording import RecordingOptions, Studio
from asrkit.speaking.takes import TakeOptions, plan_takes
from asrkit.speaking.voices import Voice, voices_named
from asrkit.text.normalize import Normalization, NormalizationOptions

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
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
        require_another_directory(self.out_dir / "text", self.text)


OPTIONS = (Arguments, TakeOptions, RecordingOptions, NormalizationOptions, OwnJobOptions)
OUTPUTS: Outputs = {"out_dir": data_directory}


def step(settings: Settings, ledger: Ledger) -> Step:
    text, takes = settings.get(Arguments).text, settings.get(TakeOptions)
    files = given_files(text=text, carriers=takes.carriers, respellings=takes.respellings)
    return Step(files)


def run(settings: Settings) -> None:
    arguments, jobs = settings.get(Arguments), settings.get(OwnJobOptions)
    own = settings.get(NormalizationOptions).build()
    normalize = Normalization.of_directory(like) if (like := arguments.normalize_like) else own
    takes = plan_takes(arguments.text, _voices(settings), settings.get(TakeOptions), normalize)
    archive = Archive(arguments.out_dir.absolute(), Studio(settings.get(RecordingOptions)))
    left = [take for take in takes if not archive.file_of(take).exists()]
    if jobs.job:
        listed = items_of_job(archive.directory, jobs.job)
        archive.record(take for take in left if take.id in listed)
        return
    logger.info("speaking %d of %d utterances", len(left), len(takes))
    if left and (jobs.nj > 1 or jobs.cmd):
        groups = in_groups(left)
        letters = [sum(len(take.spoken) for take in group) for group in groups]
        shards = balanced_shards(letters, min(jobs.nj, len(groups)))
        ids = [{take.id: "" for index in shard for take in groups[index]} for shard in shards]
        run_shards(["speak", *settings.argv], ids, archive.directory, jobs.cmd)
    else:
        archive.record(left)
    tables = {
        "wav.scp": {take.id: str(archive.file_of(take)) for take in takes},
        "text": {take.id: take.transcript for take in takes},
        "utt2spk": {take.id: take.voice.name for take in takes},
    }
    DataDir(tables, normalize.steps).write(arguments.out_dir)


def _voices(settings: Settings) -> list[list[Voice]]:
    arguments, language = settings.get(Arguments), settings.get(NormalizationOptions).language
    entries = [*filter(None, map(str.strip, arguments.voices.split(",")))]
    entries = entries or ["program" if arguments.program else "espeak"]
    if arguments.program and not any(entry.startswith("program") for entry in entries):
        raise UserError("--voices has none of --program's", cure="Add program or program:VOICE.")
    return [voices_named(entry, language or "en", arguments.program) for entry in entries]
