"""Write a model's encoder and CTC head as ONNX, having checked it against torch.

The inputs are features (rows, frames, size) and lengths; the outputs, log_probs (rows, steps,
tokens) and output_lengths. The file's metadata has the tokens and how the features are made.
"""

import logging
from dataclasses import dataclass
from pathlib import Path

import torch

from asrkit.config import Settings, option, positional
from asrkit.families.registry import OwnClass
from asrkit.inference.export import export_onnx
from asrkit.inference.shipped import open_model

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    onnx: Path = positional("The ONNX file to write.")
    model: str = option(help="A packed model, or a CTC model's folder or name on the hub.")


OPTIONS = (Arguments, OwnClass)


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    own_class = settings.get(OwnClass).model_module
    model = open_model(arguments.model, torch.device("cpu"), model_module=own_class)
    difference = export_onnx(model, arguments.onnx)
    logger.info("%s: its probabilities are within %.1g of torch's", arguments.onnx, difference)
