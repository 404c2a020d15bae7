"""The encoder and its CTC head as ONNX."""

import json
import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from asrkit.data.batch import pad
from asrkit.errors import UserError, import_extra
from asrkit.files import atomic_write
from asrkit.formats.versions import VERSION_KEY
from asrkit.inference.shipped import ShippedModel

FORMAT_VERSION = 1
_TRACED_SECONDS = (2.0, 1.3)
_CHECKED_SECONDS = ((0.4,), (5.1,), (0.7, 3.3, 1.9))  # other lengths, and other batch sizes
_TOLERANCE = 1e-3  # of a probability
_MOST_BYTES = 2**31 - 2**24  # what one ONNX file holds


class _CtcNetwork(nn.Module):
    def __init__(self, encoder: nn.Module, ctc: nn.Module) -> None:
        super().__init__()
        self.encoder, self.ctc = encoder, ctc

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        encoded = self.encoder(features, lengths)
        return self.ctc(encoded.frames), encoded.lengths


def export_onnx(model: ShippedModel, path: Path) -> float:
    """Write the file only if it agrees with torch, and return their largest difference."""
    source = model.recognizer.model
    if source.ctc is None:
        raise UserError("this model has no CTC head to export", cure="Train with mtlalpha above 0.")
    network = _CtcNetwork(source.encoder, source.ctc).eval()
    if sum(parameter.nbytes for parameter in network.parameters()) > _MOST_BYTES:
        raise UserError("the weights take more than the 2 GB that an ONNX file can hold")
    for package in ("onnx", "onnxruntime", "onnxscript"):
        import_extra(package, "onnx")
    content = _convert(network, model)
    difference = _largest_difference(content, network, model)
    if not difference <= _TOLERANCE:
        raise UserError(f"the export differs from torch by {difference:.2g}, so it was not written")
    with atomic_write(path) as file:
        file.write(content)
    return difference


def _convert(network: nn.Module, model: ShippedModel) -> bytes:
    onnx, free = import_extra("onnx"), torch.export.Dim.DYNAMIC
    with tempfile.TemporaryDirectory() as directory, _quietly():
        torch.onnx.export(
            network,
            _noise(model, _TRACED_SECONDS),
            path := Path(directory, "model.onnx"),
            input_names=["features", "lengths"],
            output_names=["log_probs", "output_lengths"],
            dynamic_shapes=({0: free, 1: free}, {0: free}),
            dynamo=True,
        )
        graph = onnx.load(path)
    notes = {VERSION_KEY: FORMAT_VERSION, "tokens": model.recognizer.vocabulary.tokens}
    notes |= model.describe_input()
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in notes.items()})
    return bytes(graph.SerializeToString())


@torch.no_grad()
def _largest_difference(content: bytes, network: nn.Module, model: ShippedModel) -> float:
    session, differences = import_extra("onnxruntime").InferenceSession(content), []
    for seconds in _CHECKED_SECONDS:
        features, lengths = _noise(model, seconds)
        wanted, counts = network(features, lengths)
        got, own_counts = session.run(
            None, {"features": features.numpy(), "lengths": lengths.numpy()}
        )
        if got.shape != wanted.shape or own_counts.tolist() != counts.tolist():
            return np.inf
        real = (torch.arange(wanted.size(1)) < counts[:, None]).numpy()
        differences.append(np.abs(np.exp(got) - wanted.exp().numpy())[real].max())
    return float(np.max(differences))


def _noise(model: ShippedModel, seconds: tuple[float, ...]) -> tuple[Tensor, Tensor]:
    generator = torch.Generator().manual_seed(0)
    shapes = (
        model.input_of(np.zeros(int(s * model.sample_rate), np.float32)).shape for s in seconds
    )
    return pad([torch.randn(shape, generator=generator) for shape in shapes])


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter narrates its work. What matters is checked afterwards."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(), redirect_stdout(StringIO()):
            warnings.simplefilter("ignore")
            yield
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).split("\n")[0][:300]
        raise UserError(f"torch cannot export this encoder ({cause})") from None
    finally:
        logging.disable(logging.NOTSET)
