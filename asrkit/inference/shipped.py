"""TEMPORARY."""

import torch

from asrkit.inference.model import LoadedModel
from asrkit.inference.transcriber import Transcriber


def open_model(name: str, device: torch.device) -> LoadedModel:
    return Transcriber.load(name, device, dtype="float32").model
