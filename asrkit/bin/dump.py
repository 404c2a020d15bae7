"""Normalise features by global statistics, and store them for training in OUT_DIR/feats.scp."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asrkit.app.sharding import ArkJobOptions, Work, write_features
from asrkit.config import Settings, option, positional, to_flags
from asrkit.errors import UserError
from asrkit.features.cmvn import Cmvn
from asrkit.features.deltas import with_deltas
from asrkit.files import write_text
from asrkit.formats.ark import read_matrix
from asrkit.formats.tables import read_table


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    feats_scp: Path = positional("The raw features.")
    cmvn_ark: Path = positional("The training set's statistics.")
    out_dir: Path = positional("Gets the archives, feats.scp and utt2num_frames.")
    do_delta: bool = option(False, "Append first and second differences, as Kaldi's add-deltas.")

    def __post_init__(self) -> None:
        if self.feats_scp.resolve().parent == self.out_dir.resolve():
            raise UserError("the dump would overwrite its input", cure="Give another OUT_DIR.")


@dataclass(frozen=True)
class DumpJobOptions(ArkJobOptions):
    compress: bool = option(True, "Store about one byte for each value, as Kaldi does.")


OPTIONS = (Arguments, DumpJobOptions)


def run(settings: Settings) -> None:
    arguments, jobs = settings.get(Arguments), settings.get(DumpJobOptions)
    cmvn, locations = Cmvn.read(arguments.cmvn_ark), read_table(arguments.feats_scp)
    if not locations:
        raise UserError("lists no utterances", where=arguments.feats_scp)

    def normalised(names: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
        for name in names:
            features = cmvn(read_matrix(locations[name]))
            yield name, with_deltas(features) if arguments.do_delta else features

    def frames() -> dict[str, float]:
        path = arguments.feats_scp.with_name("utt2num_frames")
        table = read_table(path) if path.exists() else {}
        return {name: int(count) for name, count in table.items() if count.isdecimal()}

    inputs = [arguments.feats_scp, arguments.cmvn_ark]
    command = ["dump", *to_flags(arguments), "--", *map(str, [*inputs, arguments.out_dir])]
    work = Work(normalised, frames, command, inputs)
    if write_features(list(locations), work, arguments.out_dir, jobs):
        write_text(arguments.out_dir / "filetype", "mat\n")
