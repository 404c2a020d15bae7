"""Compute Kaldi's filterbanks for a data directory, into OUT_DIR/feats.scp.

--config reads Kaldi's conf/fbank.conf. With --speeds, OUT_DIR also gets the text, utt2spk and
spk2utt of the perturbed copies.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app.filterbanks import ExtractionOptions, write_filterbanks
from asrkit.app.sharding import ArkJobOptions
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError
from asrkit.features.fbank import Fbank, FbankOptions


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The data directory: wav.scp, and perhaps segments and labels.")
    out_dir: Path = positional("The folder that gets the archives, feats.scp and utt2num_frames.")
    htk_compat: bool = option(
        False, "Accepted for Kaldi's sake without --use-energy, where it changes nothing."
    )


OPTIONS = (Arguments, ExtractionOptions, FbankOptions, ArkJobOptions)
INERT = ("allow-downsample", "allow-upsample")  # audio at another rate is always resampled


def run(settings: Settings) -> None:
    arguments, fbank = settings.get(Arguments), Fbank(settings.get(FbankOptions))
    if arguments.htk_compat and settings.get(FbankOptions).use_energy:
        raise UserError("htk-compat, which puts the energy last, is not supported with use-energy")
    options, jobs = settings.get(ExtractionOptions), settings.get(ArkJobOptions)
    write_filterbanks(arguments.data_dir, arguments.out_dir, options, fbank, jobs)
