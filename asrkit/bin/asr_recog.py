"""Recognise the utterances of a data.json, into ESPnet1's result file. This is asr_recog.py."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from asrkit.app.outputs import Outputs, one_file
from asrkit.app.recognition import recognize
from asrkit.app.trained_model import ModelOptions
from asrkit.config import Settings, option
from asrkit.config.unsupported import UnsupportedInDecoding
from asrkit.inference.lm_files import LmFiles
from asrkit.search.options import ESPNET_TRANSDUCER_SEARCH, DecodeOptions


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    recog_json: Path = option(help="The data.json of the utterances to recognise.")
    result_label: Path = option(help="The result file to write.")
    api: Literal["v1", "v2"] = option(
        "v1", "Accepted for ESPnet1's sake. Both are the same search."
    )


OPTIONS = (Arguments, ModelOptions, LmFiles, DecodeOptions, UnsupportedInDecoding)
OUTPUTS: Outputs = {"result_label": one_file}
INERT = ("debugmode", "seed", "word-dict", *ESPNET_TRANSDUCER_SEARCH)
TO_SAVE_MEMORY = "Lower --batchsize or --beam-size, or cut long recordings into segments."


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    options = settings.get(ModelOptions), settings.get(LmFiles), settings.get(DecodeOptions)
    recognize(arguments.recog_json, arguments.result_label, *options)
