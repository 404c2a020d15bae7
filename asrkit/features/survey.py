"""Looking at all the audio of a data directory at once."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from asrkit.errors import UserError, raise_together
from asrkit.features.audio import AudioInfo, measure, require_within
from asrkit.formats.datadir import DataDir
from asrkit.runtime import usable_cores


@dataclass
class Survey:
    """The length of each usable utterance, and each problem with the utterances that it spoils."""

    seconds: dict[str, float] = field(default_factory=dict)
    rates: set[int] = field(default_factory=set)
    problems: list[tuple[UserError, list[str]]] = field(default_factory=list)

    def raise_problems(self) -> None:
        raise_together([problem for problem, _ in self.problems], "audio that cannot be used")


def survey(data: DataDir, decode: bool = False, origins: Mapping[str, str] | None = None) -> Survey:
    """Measure each recording once. Problems are placed by `origins`, or else by their ids."""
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
        found.rates.add(info.rate)
        for name in names:
            try:
                require_within(segments[name], info.seconds)
                found.seconds[name] = segments[name].seconds(info.seconds)
            except UserError as error:
                found.problems.append((error.at(origins.get(name, name)), [name]))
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
