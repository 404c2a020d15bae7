"""Recognise a set in parallel jobs, and score it if it has transcripts.

Everything after -- is an option of asr-recog. With --audio the set is recognised as by
`asrkit transcribe`, so `asrkit pack` can keep the scores. DECODE_DIR gets data.json, hyp.txt and
ref.txt, sclite's trn files, the reports result.wrd.txt (words) and result.txt (tokens), and
score.json.
"""

import logging
import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from asrkit.audio.chosen_tracks import with_tracks
from asrkit.audio.waveforms import ChannelOptions
from asrkit.commands.command import Command
from asrkit.commands.inference.decode_dir import ReferenceOptions, write_transcripts_and_scores
from asrkit.commands.inference.jobs import Jobs, audio_keys
from asrkit.commands.inference.records import (
    recognition_step,
    record_decoding,
    what_decides_the_words,
)
from asrkit.commands.inputs import Inputs, as_found
from asrkit.commands.outputs import Output, Outputs, decode_directory
from asrkit.commands.sharding import OwnJobOptions
from asrkit.commands.steps import Step, audio_sources
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError, some
from asrkit.files import read_json, remove_output, write_json
from asrkit.formats.data_json import read_data_json, write_entries
from asrkit.formats.datadir import DataDir
from asrkit.formats.tables import read_table
from asrkit.formats.utterances import Utterance
from asrkit.inference.options import RECOGNITION_OPTIONS, CheckpointOptions
from asrkit.machine.runtime import lasting_objects
from asrkit.provenance.file_digests import of_words
from asrkit.provenance.guard import Input
from asrkit.provenance.ledger import Ledger
from asrkit.provenance.wav_commands import files_named
from asrkit.search.options import DecodeOptions
from asrkit.stored.made_from import Source
from asrkit.stored.scores import SCORE_FILE

logger = logging.getLogger(__name__)
_SPARES_JOBS = re.compile(r"--pick[ =]+(?!all)\w")
_DECIDED_BY = "model"  # the file in which jobs tell what decides their words


@dataclass(frozen=True)
class Arguments:
    data_json: Path = positional("The data.json of the utterances to recognise.")
    decode_dir: Path = positional("The directory that gets the hypotheses and scores.")
    recog_options: tuple[str, ...] = positional("After --: the options of asr-recog.")
    audio: Path | None = option(
        None,
        "The set's data directory. Its audio is recognised, if it has any, and DATA_JSON gives "
        "only the references.",
    )

    def model_settings(self) -> Settings:
        """Return the options of asr-recog, and the channel and track that fbank.conf chooses."""
        given = Settings.from_command_line(self.recog_options, RECOGNITION_OPTIONS)
        config = given.get(CheckpointOptions).fbank_config
        channels = ChannelOptions.in_config(config if config and config.is_file() else None)
        return given | Settings.from_stored(vars(channels), config)


def _results(directory: Path, settings: Settings) -> list[Output]:
    return [*decode_directory(directory, settings), *_results_of_asr_recog(directory)]


def _named_file(word: Path, settings: Settings) -> Iterator[Input]:
    path = Path(re.sub(r"^--[\w-]+=", "", str(word)))
    if os.path.isfile(path):
        yield from as_found(path, settings)


OPTIONS = (Arguments, OwnJobOptions, ReferenceOptions)
OUTPUTS: Outputs = {"decode_dir": _results}
INPUTS: Inputs = {"recog_options": _named_file}
TO_SAVE_MEMORY = "Lower --batchsize or --beam-size, or cut long recordings into segments."


def step(settings: Settings, ledger: Ledger) -> Step:
    arguments = settings.get(Arguments)
    made = recognition_step(arguments.data_json, arguments.model_settings(), ledger)
    audio = audio_sources(arguments.audio) if arguments.audio else []
    return replace(made, sources=[*made.sources, *audio])


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    utterances, directory = read_data_json(arguments.data_json), arguments.decode_dir
    given = arguments.model_settings()
    data = _audio_of(utterances, arguments.audio, given) if arguments.audio else None

    def work(names: Collection[str]) -> Iterator[tuple[str, Any]]:
        with lasting_objects():  # only a job needs torch
            from asrkit.commands.inference import asr_recog
            from asrkit.commands.inference.model_options import load
            from asrkit.commands.inference.speech_inputs import utterance_inputs
        files = f"--recog-json={arguments.data_json}", f"--result-label={directory}"
        Command.of("asr-recog", asr_recog).parse([*files, *arguments.recog_options])
        own = [each for each in utterances if each.id in names]
        model = load(given, for_audio=bool(data) or any(each.excerpt for each in own))
        write_json(jobs.folder / _DECIDED_BY, what_decides_the_words(model, given, bool(data)))
        channel = given.get(ChannelOptions).chosen
        audio = [*utterance_inputs(data.keep(names), channel)] if data else []
        return asr_recog.recognize_entries(model, own, arguments.data_json, audio)

    jobs = Jobs("decode", settings, given, directory, work, needs_logs=True)
    if jobs.do_own_share():
        return
    if arguments.audio and not data:
        logger.warning("%s has no audio, so %s is decoded", arguments.audio, arguments.data_json)
    if not _SPARES_JOBS.search(settings.get(OwnJobOptions).cmd or ""):
        shutil.rmtree(jobs.folder, ignore_errors=True)  # the code may have been edited since
    listing = Ledger().digest(Source("data_json", arguments.data_json, "data.json"))
    keys = audio_keys(data) if data else {each.id: each.id for each in utterances}
    keys = {name: of_words([key, listing]) for name, key in keys.items()}
    results = jobs.results(keys, {each.id: each.frames for each in utterances})
    entries = {name: entry for name, (entry, _) in sorted(results.items())}
    texts = {name: text for name, (_, text) in results.items()} if data else {}
    for earlier in (directory / SCORE_FILE, *_results_of_asr_recog(directory)):
        remove_output(earlier)
    write_entries(directory / "data.json", entries)
    write_transcripts_and_scores(entries, directory, settings.get(ReferenceOptions), texts)
    record_decoding(directory, read_json(jobs.folder / _DECIDED_BY))


def _results_of_asr_recog(directory: Path) -> list[Path]:
    """Return the files of an earlier run that `gather` would take for this one's."""
    return [path for path in directory.glob("data.*.json") if path.suffixes[0][1:].isdecimal()]


def _audio_of(utterances: Sequence[Utterance], directory: Path, given: Settings) -> DataDir | None:
    """Return these utterances' data directory, unless it has no audio or that has been deleted."""
    if not directory.is_dir():
        raise UserError("there is no such directory", where=directory)
    entries = read_table(listing).values() if (listing := directory / "wav.scp").exists() else ()
    if all(map(_is_deleted, entries)):
        return None
    data = DataDir.read(directory)
    if missing := [each.id for each in utterances if each.id not in data.segments]:
        cure = "Give the data directory that data.json was made from."
        raise UserError(f"it has no audio for {some(missing)}", where=directory, cure=cure)
    track = given.get(ChannelOptions).track(given.get(DecodeOptions).language)
    return with_tracks(data.keep(each.id for each in utterances), track)


def _is_deleted(entry: str) -> bool:
    """Whether an entry of wav.scp names files, and none of them is there."""
    files = files_named(entry)
    if entry.endswith("|"):
        files = [word for word in files[1:] if "/" in word and not shutil.which(word)]
    return bool(files) and not any(map(os.path.exists, files))
