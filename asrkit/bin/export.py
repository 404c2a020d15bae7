"""Write a CTC model as ONNX, having checked it against torch, or a Whisper for transformers.

ONNX has the encoder and the CTC head. The inputs are features (rows, frames, size) and lengths; the
outputs, log_probs (rows, steps, tokens) and output_lengths. The file's metadata has the tokens and
how the features are made.
"""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch

from asrkit.config import Settings, option, positional
from asrkit.families.registry import OwnClass
from asrkit.inference.export import export_onnx, export_transformers
from asrkit.inference.shipped import open_model

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    output: Path = positional("The ONNX file to write, or for transformers a new directory.")
    model: str = option(help="A packed model, or another model's folder or name on the hub.")
    format: Literal["onnx", "transformers"] = option("onnx", "The format to write.")


OPTIONS = (Arguments, OwnClass)


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    own_class = settings.get(OwnClass).model_module
    model = open_model(arguments.model, torch.device("cpu"), model_module=own_class)
    if arguments.format == "transformers":
        export_transformers(model, arguments.output)
        logger.info("wrote %s", arguments.output)
        return
    difference = export_onnx(model, arguments.output)
    logger.info("%s: its probabilities are within %.1g of torch's", arguments.output, difference)
