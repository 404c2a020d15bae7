"""Compute Kaldi's filterbanks for a data directory, into OUT_DIR/feats.scp.

--config reads Kaldi's conf/fbank.conf. With --speeds, OUT_DIR also gets the text, utt2spk,
spk2utt and utt2uniq of the perturbed copies.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from asrkit.app.filterbanks import ExtractionOptions, write_filterbanks
from asrkit.app.inputs import Inputs, without_features
from asrkit.app.outputs import Outputs, features, only_added_to
from asrkit.app.sharding import ArkJobOptions
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError
from asrkit.features.fbank import Fbank, FbankOptions
from asrkit.formats.datadir import ORIGINALS
from asrkit.provenance.guard import Output
from asrkit.stored.normalization import NORMALIZATION


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The data directory: wav.scp, and perhaps segments and labels.")
    out_dir: Path = positional("The folder that gets the archives, feats.scp and utt2num_frames.")
    htk_compat: bool = option(
        False, "Accepted for Kaldi's sake without --use-energy, where it changes nothing."
    )


def _features_and_labels(directory: Path, settings: Settings) -> Iterator[Output]:
    yield from features(directory, settings)
    if settings.get(ExtractionOptions).speeds != (1,):
        labels = "text", "utt2spk", "spk2utt", ORIGINALS, NORMALIZATION
        yield from (directory / name for name in labels)


OPTIONS = (Arguments, ExtractionOptions, FbankOptions, ArkJobOptions)
OUTPUTS: Outputs = {"out_dir": _features_and_labels, "log_dir": only_added_to}
INPUTS: Inputs = {"data_dir": without_features, "bandwidth_of": without_features}
INERT = ("allow-downsample", "allow-upsample")  # audio at another rate is always resampled


def run(settings: Settings) -> None:
    arguments, fbank = settings.get(Arguments), Fbank(settings.get(FbankOptions))
    if arguments.htk_compat and settings.get(FbankOptions).use_energy:
        raise UserError("htk-compat, which puts the energy last, is not supported with use-energy")
    options, jobs = settings.get(ExtractionOptions), settings.get(ArkJobOptions)
    write_filterbanks(arguments.data_dir, arguments.out_dir, options, fbank, jobs)
