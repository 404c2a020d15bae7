"""Add a table of durations, frame counts or speakers' statistics to a data directory."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from asrkit.audio.survey import durations
from asrkit.commands.inputs import Inputs, tables_but
from asrkit.commands.outputs import Output, Outputs
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError
from asrkit.features.cmvn import accumulate
from asrkit.formats.ark import read_matrix, write_ark
from asrkit.formats.datadir import group_by
from asrkit.formats.inspection import read_data_tables
from asrkit.formats.segments import format_seconds
from asrkit.formats.tables import write_table
from asrkit.provenance.guard import Input

_DEFAULT_ARK = "speaker_cmvn.ark"


@dataclass(frozen=True)
class Arguments:
    data_dir: Path = positional("The data directory to measure, which gets the table.")
    table: Literal["utt2dur", "utt2num_frames", "cmvn.scp"] = option(
        help="The table to write: each utterance's seconds, its frames of features, or each "
        "speaker's mean and variance statistics."
    )
    ark: Path | None = option(
        None, "The archive that cmvn.scp points into; DATA_DIR/speaker_cmvn.ark if not given."
    )


def _table(directory: Path, settings: Settings) -> Iterator[Output]:
    options = settings.get(Arguments)
    yield directory / options.table
    if options.table == "cmvn.scp" and not options.ark:
        yield directory / _DEFAULT_ARK


def _archive(path: Path, settings: Settings) -> list[Output]:
    return [path] if settings.get(Arguments).table == "cmvn.scp" else []


def _other_tables(directory: Path, settings: Settings) -> Iterator[Input]:
    return tables_but([settings.get(Arguments).table], directory)


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {"data_dir": _table, "ark": _archive}
INPUTS: Inputs = {"data_dir": _other_tables}


def run(settings: Settings) -> None:
    options = settings.get(Arguments)
    directory = options.data_dir
    data, path = read_data_tables(directory, ignored=[options.table]), directory / options.table
    if options.table == "utt2dur":
        write_table(path, {name: format_seconds(each) for name, each in durations(data).items()})
    elif not (features := data.tables.get("feats.scp")):
        raise UserError("has no feats.scp to measure", where=directory, cure="Compute features.")
    elif options.table == "utt2num_frames":
        write_table(path, {name: len(read_matrix(place)) for name, place in features.items()})
    else:
        statistics = (
            (speaker, accumulate((name, read_matrix(features[name])) for name in names))
            for speaker, names in group_by(features, data.speakers).items()
        )
        ark = options.ark or directory / _DEFAULT_ARK
        write_table(path, write_ark(ark, statistics, compress=False)[0])
