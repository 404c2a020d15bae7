"""Pack a model into one self-contained directory, which `asrkit transcribe` takes.

It gets the weights as safetensors, how the features are made, the tokeniser, the language model,
the decoding options (from --config, as for asr-recog) and the scores.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app.outputs import Outputs
from asrkit.app.packing import PackOptions, pack_model
from asrkit.app.trained_model import ModelFiles
from asrkit.config import Settings, positional
from asrkit.config.unsupported import UnsupportedInDecoding
from asrkit.inference.lm_files import LmFiles
from asrkit.inference.shipped import SegmentationOptions
from asrkit.provenance.guard import Output
from asrkit.search.options import ESPNET_TRANSDUCER_SEARCH, DecodeOptions
from asrkit.stored import pack
from asrkit.text.tokenizers import UnitOptions


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    out_dir: Path = positional("The directory to write. An earlier pack there is replaced.")


def _pack(directory: Path, settings: Settings) -> list[Output]:
    pack.require_replaceable(directory)
    return [directory / name for name in pack.FILES]


OPTIONS = (
    Arguments,
    ModelFiles,
    PackOptions,
    LmFiles,
    UnitOptions,
    SegmentationOptions,
    DecodeOptions,
    UnsupportedInDecoding,
)
OUTPUTS: Outputs = {"out_dir": _pack}
INERT = ("api", "dtype", *ESPNET_TRANSDUCER_SEARCH)


def run(settings: Settings) -> None:
    pack_model(settings.get(Arguments).out_dir, settings)
