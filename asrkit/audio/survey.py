"""Looking at all the audio of a data directory at once."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from asrkit.audio.reading import AudioInfo, measure, require_within
from asrkit.audio.shortfalls import warn_of_shortfalls
from asrkit.audio.waveforms import require_channel
from asrkit.errors import UserError, raise_together
from asrkit.formats.datadir import DataDir
from asrkit.machine.runtime import usable_cores


@dataclass
class Survey:
    """What is known of each usable utterance, and each problem with the utterances that it spoils.

    An utterance's channel is None if it is the average of several, or if its audio has only one.
    """

    seconds: dict[str, float] = field(default_factory=dict)
    channels: dict[str, int | None] = field(default_factory=dict)
    recordings: dict[str, AudioInfo] = field(default_factory=dict)
    problems: list[tuple[UserError, list[str]]] = field(default_factory=list)

    @property
    def rates(self) -> set[int]:
        return {info.rate for info in self.recordings.values()}

    def raise_problems(self) -> None:
        raise_together([problem for problem, _ in self.problems], "audio that cannot be used")


def survey(
    data: DataDir,
    decode: bool = False,
    origins: Mapping[str, str] | None = None,
    channel: int | None = None,
) -> Survey:
    """Measure each recording once. Problems are placed by `origins`, or else by their ids.

    `channel` is for the utterances that name none themselves.
    """
    entries, segments, origins = data.recordings, data.segments, origins or {}
    utterances_of = data.utterances_by_recording()

    def attempt(recording: str) -> AudioInfo | UserError:
        try:
            return measure(entries[recording], decode)
        except UserError as error:
            return error

    with ThreadPoolExecutor(usable_cores()) as pool:  # decoders and pipes run outside the GIL
        outcomes = list(pool.map(attempt, utterances_of))
    found = Survey()
    for (recording, names), info in zip(utterances_of.items(), outcomes, strict=True):
        if isinstance(info, UserError):
            found.problems.append((info.at(origins.get(names[0], recording)), names))
            continue
        found.recordings[recording] = info
        for name in names:
            try:
                require_within(segments[name], info.seconds)
                chosen = segments[name].channel_among(info.channels, channel)
                require_channel(chosen, info.channels)
                found.channels[name] = chosen if info.channels > 1 else None
                found.seconds[name] = segments[name].seconds(info.seconds)
            except UserError as error:
                found.problems.append((error.at(origins.get(name, name)), [name]))
    warn_of_shortfalls({name: info.missing for name, info in found.recordings.items()})
    return found


def durations(data: DataDir) -> dict[str, float]:
    """Each utterance's seconds: from the tables where they tell, and else from the audio."""
    if "utt2dur" in data.tables:
        return {name: float(seconds) for name, seconds in data.tables["utt2dur"].items()}
    spans = {name: each.end - each.start for name, each in data.segments.items() if each.end}
    if len(spans) == len(data):
        return spans
    if "wav.scp" not in data.tables:
        raise UserError("durations need wav.scp or utt2dur, and there is neither")
    found = survey(data)
    found.raise_problems()
    return found.seconds
