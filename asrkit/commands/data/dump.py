"""Normalise features by global statistics, and store them for training in OUT_DIR/feats.scp."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asrkit.commands.outputs import Output, Outputs, features, only_added_to
from asrkit.commands.sharding import ArkJobOptions, Work, write_features
from asrkit.commands.steps import Step
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError
from asrkit.features.cmvn import Cmvn
from asrkit.features.deltas import with_deltas
from asrkit.files import write_text
from asrkit.formats.ark import read_matrix
from asrkit.formats.tables import read_table
from asrkit.provenance.ledger import Ledger
from asrkit.stored.made_from import Source


@dataclass(frozen=True)
class Arguments:
    feats_scp: Path = positional("The table of raw features.")
    cmvn_ark: Path = positional("The training set's mean and variance statistics (CMVN).")
    out_dir: Path = positional("The folder that gets the archives, feats.scp and utt2num_frames.")
    do_delta: bool = option(False, "Append delta and delta-delta features, as Kaldi's add-deltas.")

    def __post_init__(self) -> None:
        if self.feats_scp.resolve().parent == self.out_dir.resolve():
            raise UserError("the dump would overwrite its input", cure="Give another OUT_DIR.")


@dataclass(frozen=True)
class DumpJobOptions(ArkJobOptions):
    compress: bool = True


def _dump(directory: Path, settings: Settings) -> list[Output]:
    return [*features(directory, settings), directory / "filetype"]


OPTIONS = (Arguments, DumpJobOptions)
OUTPUTS: Outputs = {"out_dir": _dump, "log_dir": only_added_to}


def step(settings: Settings, ledger: Ledger) -> Step:
    options = settings.get(Arguments)
    statistics = Source("cmvn", options.cmvn_ark)
    normalised = {"cmvn": ledger.digest(statistics), "do_delta": options.do_delta}
    return Step(
        [Source("feats_scp", options.feats_scp, "scp"), statistics],
        settings=ledger.settings_of(options.feats_scp) | normalised,
    )


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    feats_scp, cmvn_ark, output = arguments.feats_scp, arguments.cmvn_ark, arguments.out_dir
    cmvn, locations = Cmvn.read(cmvn_ark), read_table(feats_scp)
    if not locations:
        raise UserError("lists no utterances", where=feats_scp)

    def normalised(names: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
        for name in names:
            matrix = cmvn(read_matrix(locations[name]))
            yield name, with_deltas(matrix) if arguments.do_delta else matrix

    def frames() -> dict[str, float]:
        path = feats_scp.with_name("utt2num_frames")
        table = read_table(path) if path.exists() else {}
        return {name: int(count) for name, count in table.items() if count.isdecimal()}

    inputs = [feats_scp, cmvn_ark]
    command = ["dump", f"--do-delta={arguments.do_delta}", "--", *map(str, [*inputs, output])]
    work = Work(normalised, frames, command, inputs)
    if write_features(list(locations), work, output, settings.get(DumpJobOptions)):
        write_text(output / "filetype", "mat\n")
