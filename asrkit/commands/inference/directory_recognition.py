"""Recognising a data directory in jobs whose work is never done twice."""

from collections.abc import Collection, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from asrkit.audio.waveforms import ChannelOptions
from asrkit.commands.inference.jobs import Jobs, audio_keys
from asrkit.commands.inference.model_options import MODEL_OPTIONS, load
from asrkit.commands.inference.speech_inputs import utterance_inputs
from asrkit.commands.sharding import OwnJobOptions
from asrkit.config import Settings
from asrkit.errors import UserError
from asrkit.formats.datadir import DataDir
from asrkit.formats.transcripts import Passage, Transcript
from asrkit.inference.recordings import Result, recognize

OPTIONS = (OwnJobOptions, ChannelOptions, *MODEL_OPTIONS)


def recognize_directory(
    command: str, data: DataDir, out_dir: Path, settings: Settings
) -> dict[str, Result] | None:
    """Return each utterance's result, or None within a job. `command` is what the jobs run."""

    def work(names: Collection[str]) -> Iterator[tuple[str, Any]]:
        inputs = utterance_inputs(data.keep(names), settings.get(ChannelOptions).chosen)
        for speech, result in recognize(load(settings), inputs):
            yield speech.name, result if isinstance(result, UserError) else _to_json(result)

    jobs = Jobs(command, settings, settings, out_dir, work)
    if jobs.do_own_share():
        return None
    results = jobs.results(audio_keys(data))
    return {name: _from_json(*results[name]) for name in data.segments}


def _to_json(result: Result) -> tuple[list[dict[str, Any]], bool]:
    return [*map(asdict, result.transcript.passages)], result.is_cut


def _from_json(passages: list[dict[str, Any]], is_cut: bool) -> Result:
    untimed = (replace(Passage(**each), words=()) for each in passages)
    return Result(Transcript(tuple(untimed)), is_cut)
