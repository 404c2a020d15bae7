"""Normalise features by global statistics, and store them for training in OUT_DIR/feats.scp."""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app.dump import dump_features
from asrkit.app.outputs import Outputs, features, only_added_to
from asrkit.app.sharding import ArkJobOptions
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError
from asrkit.provenance.guard import Output


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    feats_scp: Path = positional("The table of raw features.")
    cmvn_ark: Path = positional("The training set's mean and variance statistics (CMVN).")
    out_dir: Path = positional("The folder that gets the archives, feats.scp and utt2num_frames.")
    do_delta: bool = option(False, "Append delta and delta-delta features, as Kaldi's add-deltas.")

    def __post_init__(self) -> None:
        if self.feats_scp.resolve().parent == self.out_dir.resolve():
            raise UserError("the dump would overwrite its input", cure="Give another OUT_DIR.")


@dataclass(frozen=True)
class DumpJobOptions(ArkJobOptions):
    compress: bool = option(True, "Store about one byte for each value, as Kaldi does.")


def _dump(directory: Path, settings: Settings) -> list[Output]:
    return [*features(directory, settings), directory / "filetype"]


OPTIONS = (Arguments, DumpJobOptions)
OUTPUTS: Outputs = {"out_dir": _dump, "log_dir": only_added_to}


def run(settings: Settings) -> None:
    arguments, jobs = settings.get(Arguments), settings.get(DumpJobOptions)
    dump_features(
        arguments.feats_scp, arguments.cmvn_ark, arguments.out_dir, arguments.do_delta, jobs
    )
