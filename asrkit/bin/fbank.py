"""Compute Kaldi's filterbanks for a data directory, into OUT_DIR/feats.scp.

--config reads Kaldi's conf/fbank.conf. With --speeds, OUT_DIR also gets the text, utt2spk and
spk2utt of the perturbed copies.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app.filterbanks import ExtractionOptions, write_filterbanks
from asrkit.app.sharding import ArkJobOptions
from asrkit.config import Settings, positional
from asrkit.features.fbank import Fbank, FbankOptions


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The data directory: wav.scp, and perhaps segments and labels.")
    out_dir: Path = positional("The folder that gets the archives, feats.scp and utt2num_frames.")


OPTIONS = (Arguments, ExtractionOptions, FbankOptions, ArkJobOptions)


def run(settings: Settings) -> None:
    arguments, fbank = settings.get(Arguments), Fbank(settings.get(FbankOptions))
    options, jobs = settings.get(ExtractionOptions), settings.get(ArkJobOptions)
    write_filterbanks(arguments.data_dir, arguments.out_dir, options, fbank, jobs)
