"""Copy a data directory, perhaps under other ids or at another speed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from asrkit.config import Settings, option, positional
from asrkit.errors import UserError
from asrkit.features.speed import entry_at_speed
from asrkit.formats.data_tables import FEATURE_TABLES, DataTables, Table, require_another_directory
from asrkit.formats.datadir import Segment, format_seconds
from asrkit.formats.inspection import read_data_tables


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The directory to copy.")
    out_dir: Path = positional("The directory to write.")
    prefix: str = option("", "Goes before the id of each utterance, speaker and recording.")
    utt_prefix: str = option("", "Instead, for utterances.")
    spk_prefix: str = option("", "Instead, for speakers.")
    utt_suffix: str = option("", "Goes after the id of each utterance.")
    spk_suffix: str = option("", "Goes after the id of each speaker.")
    speed: float | None = option(
        None, "Play the audio this much faster. Features are left behind.", at_least=0.5, at_most=2
    )

    def __post_init__(self) -> None:
        require_another_directory(self.out_dir, self.data_dir)


OPTIONS = (Arguments,)


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    data = read_data_tables(arguments.data_dir)
    if arguments.speed:
        data = _at_speed(data, arguments.speed, arguments.data_dir)
    utt_prefix = arguments.utt_prefix if settings.first_given("utt_prefix") else arguments.prefix
    spk_prefix = arguments.spk_prefix if settings.first_given("spk_prefix") else arguments.prefix
    data.rename(
        utterance=_between(utt_prefix, arguments.utt_suffix),
        speaker=_between(spk_prefix, arguments.spk_suffix),
        recording=_between(arguments.prefix, ""),
    ).write(arguments.out_dir)


def _between(prefix: str, suffix: str) -> Callable[[str], str]:
    if any(map(str.isspace, prefix + suffix)):
        raise UserError(f"an id cannot hold a space, as '{prefix}...{suffix}' would")
    return lambda name: prefix + name + suffix


def _at_speed(data: DataTables, speed: float, where: Path) -> DataTables:
    if "wav.scp" not in data.tables:
        raise UserError("has no wav.scp to change the speed of", where=where)
    changes: dict[str, Table | None] = dict.fromkeys(FEATURE_TABLES)
    changes["wav.scp"] = {n: entry_at_speed(e, speed) for n, e in data.tables["wav.scp"].items()}
    changes["utt2uniq"] = data.tables.get("utt2uniq") or {name: name for name in data.speakers}
    for name in data.tables.keys() & {"utt2dur", "reco2dur"}:
        changes[name] = {n: format_seconds(float(s) / speed) for n, s in data.tables[name].items()}
    if "segments" in data.tables:
        changes["segments"] = {
            name: str(Segment(each.recording, each.start / speed, each.end and each.end / speed))
            for name, each in data.segments().items()
        }
    return replace(data.with_tables(changes), frame_shift="")
