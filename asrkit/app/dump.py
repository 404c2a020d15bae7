"""Features that are normalised and stored for training, in parallel jobs."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from asrkit.app.sharding import ArkJobOptions, Work, write_features
from asrkit.errors import UserError
from asrkit.features.cmvn import Cmvn
from asrkit.features.deltas import with_deltas
from asrkit.files import write_text
from asrkit.formats.ark import read_matrix
from asrkit.formats.tables import read_table


def dump_features(
    feats_scp: Path, cmvn_ark: Path, output: Path, deltas: bool, jobs: ArkJobOptions
) -> None:
    cmvn, locations = Cmvn.read(cmvn_ark), read_table(feats_scp)
    if not locations:
        raise UserError("lists no utterances", where=feats_scp)

    def normalised(names: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
        for name in names:
            features = cmvn(read_matrix(locations[name]))
            yield name, with_deltas(features) if deltas else features

    def frames() -> dict[str, float]:
        path = feats_scp.with_name("utt2num_frames")
        table = read_table(path) if path.exists() else {}
        return {name: int(count) for name, count in table.items() if count.isdecimal()}

    inputs = [feats_scp, cmvn_ark]
    command = ["dump", f"--do-delta={deltas}", "--", *map(str, [*inputs, output])]
    work = Work(normalised, frames, command, inputs)
    if write_features(list(locations), work, output, jobs):
        write_text(output / "filetype", "mat\n")
