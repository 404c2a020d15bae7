"""Recognising a data directory with a finished model, in jobs whose work is never done twice."""

import hashlib
import json
import logging
import time
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from asrkit.audio.waveforms import ChannelOptions
from asrkit.commands.inference.finished_model import FinishedModel
from asrkit.commands.inference.hearing import Heard, hear
from asrkit.commands.inference.speech_inputs import utterance_inputs
from asrkit.commands.sharding import JobOptions
from asrkit.config import Settings, option
from asrkit.config.fields import names_in
from asrkit.config.paths import locate_class
from asrkit.errors import UserError, raise_together
from asrkit.files import read_json, write_json
from asrkit.formats.datadir import DataDir
from asrkit.formats.partition import in_runs
from asrkit.formats.tables import read_table, write_table
from asrkit.formats.transcripts import Passage
from asrkit.inference.lm_files import LmFiles
from asrkit.inference.shipped import SegmentationOptions, model_digest
from asrkit.launch.submit import ASRKIT, run_array
from asrkit.machine.runtime import keep_freed_memory
from asrkit.machine.threads import yielding_when_busy
from asrkit.provenance import file_digests, folder_digests
from asrkit.provenance.digests import of_recordings
from asrkit.search.options import DecodeOptions
from asrkit.stored.model_json import FILE_NAME

logger = logging.getLogger(__name__)
_CACHE, _CACHE_VERSION = "hypotheses", 2
_SAVED_EVERY_SECONDS = 60


@dataclass(frozen=True)
class RecognitionJobs(JobOptions):
    """Jobs"""

    job: int | None = option(None, "Do only this job. The command passes it to itself.", at_least=1)


_DECIDE_THE_WORDS = (SegmentationOptions, DecodeOptions, ChannelOptions)
OPTIONS = (FinishedModel, LmFiles, *_DECIDE_THE_WORDS, RecognitionJobs)


def recognize_directory(
    command: str, data: DataDir, out_dir: Path, settings: Settings
) -> dict[str, Heard] | None:
    """What is heard in each utterance, or None within a job. `command` is what the jobs run."""
    jobs, folder = settings.get(RecognitionJobs), out_dir / _CACHE / _fingerprint(settings)
    if jobs.job:
        _do_job(data, read_table(folder / f"ids.{jobs.job}"), folder, settings)
        return None
    keys, done = _keys(data), _read(folder)
    by_recording = (name for names in data.utterances_by_recording().values() for name in names)
    if left := {name: keys[name] for name in by_recording if keys[name] not in done}:
        logger.info("recognising %d of %d utterances", len(left), len(data))
        if jobs.nj == 1 and not jobs.cmd:
            _do_job(data, left, folder, settings)
        else:
            _launch(command, left, folder, settings)
        done = _read(folder)
    return {name: done[key] for name, key in keys.items()}


def _fingerprint(settings: Settings) -> str:
    """Of all that decides the words, but for the audio."""
    model, given = settings.get(FinishedModel), settings.as_given()
    options = {
        name: given[name] for name in names_in(_DECIDE_THE_WORDS) if any(given.get(name, ()))
    }
    lms = settings.get(LmFiles)
    files = {role: file_digests.of_file(path) for role, path in vars(lms).items() if path}
    for weights in filter(None, (lms.rnnlm, lms.word_rnnlm)):
        files[f"{weights.name} description"] = file_digests.of_file(weights.with_name(FILE_NAME))
    if model.model_module:
        files["code"] = file_digests.of_file(
            Path(locate_class(model.model_module).rpartition(":")[0])
        )
    network = folder_digests.of_model(Path(model.model)) or model_digest(model.model)
    described = [_CACHE_VERSION, network, model.dtype, options, files]
    return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()[:16]


def _keys(data: DataDir) -> dict[str, str]:
    """What is heard in audio that has no digest is good for this run alone."""
    digests, this_run = of_recordings(data.recordings.values()), uuid.uuid4().hex
    audio = {name: digests[entry] or this_run for name, entry in data.recordings.items()}
    return {
        name: file_digests.of_words([name, f"{segment} {segment.side}", audio[segment.recording]])
        for name, segment in data.segments.items()
    }


def _read(folder: Path) -> dict[str, Heard]:
    return {
        key: Heard([Passage(**passage | {"words": ()}) for passage in passages], is_cut)
        for path in folder.glob("*.json")
        for key, (passages, is_cut) in read_json(path).items()
    }


def _save(heard: Mapping[str, Heard], folder: Path) -> None:
    content = {key: ([*map(asdict, each.passages)], each.is_cut) for key, each in heard.items()}
    write_json(folder / f"{uuid.uuid4().hex}.json", content)


def _launch(command: str, keys: Mapping[str, str], folder: Path, settings: Settings) -> None:
    shares = in_runs([*keys], min(settings.get(JobOptions).nj, len(keys)))
    listings = [folder / f"ids.{job}" for job in range(1, len(shares) + 1)]
    for listing, names in zip(listings, shares, strict=True):
        write_table(listing, {name: keys[name] for name in names})
    run_array(
        settings.get(JobOptions).cmd,
        len(shares),
        log=lambda job: folder.parent.with_name("log") / f"{command}.{job}.log",
        command=lambda job: [*ASRKIT, command, f"--job={job}", *settings.argv],
        inputs=listings,
    )


@yielding_when_busy()
def _do_job(data: DataDir, keys: Mapping[str, str], folder: Path, settings: Settings) -> None:
    keep_freed_memory()
    data = data.keep(keys)
    model = settings.get(FinishedModel).open(settings).without_timestamps()
    inputs = utterance_inputs(data, settings.get(ChannelOptions).chosen)
    problems = list[UserError]()
    unsaved, saved_at = dict[str, Heard](), time.monotonic()
    try:
        for count, (speech, heard) in enumerate(hear(model, inputs), 1):
            if isinstance(heard, UserError):
                problems.append(heard.at(speech))
            else:
                unsaved[keys[speech.label]] = heard
            if time.monotonic() > saved_at + _SAVED_EVERY_SECONDS:
                _save(unsaved, folder)
                unsaved, saved_at = {}, time.monotonic()
                logger.info("%d of %d utterances", count, len(data))
    finally:
        _save(unsaved, folder)
    raise_together(problems, "some audio cannot be read")
