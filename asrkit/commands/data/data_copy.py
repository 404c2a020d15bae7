"""Copy a data directory, perhaps under other ids or at another speed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from asrkit.audio.survey import durations
from asrkit.commands.outputs import Outputs, data_directory
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError
from asrkit.formats.datadir import (
    FEATURE_TABLES,
    DataDir,
    Table,
    group_by,
    kind_of,
    require_another_directory,
)
from asrkit.formats.inspection import read_data_tables
from asrkit.formats.segments import format_seconds
from asrkit.formats.wav_entries import entry_at_speed


@dataclass(frozen=True)
class Arguments:
    data_dir: Path = positional("The directory to copy.")
    out_dir: Path = positional("The directory to write.")
    prefix: str = option("", "Goes before the id of each utterance, speaker and recording.")
    utt_prefix: str = option("", "Goes before the id of each utterance, in place of --prefix.")
    spk_prefix: str = option("", "Goes before the id of each speaker, in place of --prefix.")
    utt_suffix: str = option("", "Goes after the id of each utterance.")
    spk_suffix: str = option("", "Goes after the id of each speaker.")
    speed: float | None = option(
        None,
        "Speed perturbation: play the audio this much faster. Features are not copied.",
        at_least=0.5,
        at_most=2,
    )
    utterances_per_speaker: int | None = option(
        None, "Divide each speaker into numbered ones of at most so many utterances.", at_least=1
    )
    seconds_per_speaker: float | None = option(
        None, "Divide each speaker into numbered ones of at most so many seconds.", at_least=0.001
    )

    def __post_init__(self) -> None:
        require_another_directory(self.out_dir, self.data_dir)


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {"out_dir": data_directory}


def run(settings: Settings) -> None:
    options = settings.get(Arguments)
    data = read_data_tables(options.data_dir)
    if options.speed:
        data = _at_speed(data, options.speed, options.data_dir)
    if options.utterances_per_speaker or options.seconds_per_speaker:
        data = _with_speakers_divided(data, options)
    # An empty --utt-prefix or --spk-prefix also wins over --prefix.
    utt_prefix = options.utt_prefix if settings.first_given("utt_prefix") else options.prefix
    spk_prefix = options.spk_prefix if settings.first_given("spk_prefix") else options.prefix
    data.rename(
        utterance=_between(utt_prefix, options.utt_suffix),
        speaker=_between(spk_prefix, options.spk_suffix),
        recording=_between(options.prefix, ""),
    ).write(options.out_dir)


def _between(prefix: str, suffix: str) -> Callable[[str], str]:
    if any(map(str.isspace, prefix + suffix)):
        raise UserError(f"an id cannot hold a space, as '{prefix}...{suffix}' would")
    return lambda name: prefix + name + suffix


def _with_speakers_divided(data: DataDir, options: Arguments) -> DataDir:
    """Divide each speaker into runs of utterances, by id, which inherit the speaker's tables."""
    seconds = durations(data) if options.seconds_per_speaker else dict.fromkeys(data.speakers, 0.0)
    speakers, origins = {}, {}
    for speaker, names in group_by(sorted(data.speakers), data.speakers).items():
        runs: list[list[str]] = []
        room = 0.0
        for name in names:
            if not runs or len(runs[-1]) == options.utterances_per_speaker or seconds[name] > room:
                runs.append([])
                room = options.seconds_per_speaker or 0.0
            runs[-1].append(name)
            room -= seconds[name]
        for number, run in enumerate(runs, 1):
            part = f"{speaker}-{number:0{len(str(len(runs)))}}"
            origins[part] = speaker
            speakers.update(dict.fromkeys(run, part))
    inherited = {
        name: {part: table[origin] for part, origin in origins.items() if origin in table}
        for name, table in data.tables.items()
        if kind_of(name) == "speaker"
    }
    return data.with_tables({**inherited, "utt2spk": speakers, "cmvn.scp": None})


def _at_speed(data: DataDir, speed: float, where: Path) -> DataDir:
    if "wav.scp" not in data.tables:
        raise UserError("has no wav.scp to change the speed of", where=where)
    data = data.with_originals()
    changes: dict[str, Table | None] = dict.fromkeys(FEATURE_TABLES)
    changes["wav.scp"] = {n: entry_at_speed(e, speed) for n, e in data.tables["wav.scp"].items()}
    for name in data.tables.keys() & {"utt2dur", "reco2dur"}:
        changes[name] = {n: format_seconds(float(s) / speed) for n, s in data.tables[name].items()}
    if "segments" in data.tables:
        changes["segments"] = {
            name: str(replace(each, start=each.start / speed, end=each.end and each.end / speed))
            for name, each in data.segments.items()
        }
    return replace(data.with_tables(changes), frame_shift="")
