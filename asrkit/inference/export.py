"""The encoder and its CTC head as ONNX."""

import json
import warnings
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from asrkit.data.batch import pad
from asrkit.errors import UserError, import_extra
from asrkit.files import atomic_write
from asrkit.inference.shipped import ShippedModel
from asrkit.stored.versions import VERSION_KEY

FORMAT_VERSION = 1
_OPSET = 18
_FREE_AXES = {
    "features": {0: "rows", 1: "frames"},
    "lengths": {0: "rows"},
    "log_probs": {0: "rows", 1: "steps"},
    "output_lengths": {0: "rows"},
}
_TRACED_SECONDS = (2.0, 1.3)
_CHECKED_SECONDS = ((0.4,), (5.1,), (0.7, 3.3, 1.9))  # other lengths, and other batch sizes
_TOLERANCE = 1e-3  # of a probability
_MOST_BYTES = 2**31 - 2**24  # what one ONNX file holds


def export_transformers(model: ShippedModel, directory: Path) -> None:
    if directory.is_file() or any(directory.glob("*")):
        raise UserError("exists and is not empty", where=directory, cure="Name a new directory.")
    model.description.family.write_transformers(model.recognizer.model, directory)


def export_onnx(model: ShippedModel, path: Path) -> float:
    """Write the file only if it agrees with torch, and return their largest difference."""
    network = model.recognizer.model.exportable().eval()
    if sum(parameter.nbytes for parameter in network.parameters()) > _MOST_BYTES:
        raise UserError("the weights take more than the 2 GB that an ONNX file can hold")
    import_extra("onnxruntime", "onnx")
    try:
        content = _convert(network, model)
        difference = _largest_difference(content, network, model)
    except UserError:
        raise
    except Exception as error:  # ONNX Runtime's errors have no narrower base
        raise UserError(f"this encoder cannot be exported ({str(error)[:300]})") from None
    if not difference <= _TOLERANCE:
        raise UserError(f"the export differs from torch by {difference:.2g}, so it was not written")
    with atomic_write(path) as file:
        file.write(content)
    return difference


def _convert(network: nn.Module, model: ShippedModel) -> bytes:
    """By tracing: torch's newer exporter cannot leave an LSTM's length open."""
    onnx = import_extra("onnx")
    torch.onnx.register_custom_op_symbolic("aten::mT", _transpose_matrices, _OPSET)  # type: ignore[attr-defined]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of what a trace may miss, which is checked afterwards
        torch.onnx.export(
            network,
            _noise(model, _TRACED_SECONDS),
            content := BytesIO(),  # type: ignore[arg-type]
            input_names=["features", "lengths"],
            output_names=["log_probs", "output_lengths"],
            dynamic_axes=_FREE_AXES,
            opset_version=_OPSET,
            dynamo=False,
        )
    graph = onnx.load_from_string(content.getvalue())
    notes = {VERSION_KEY: FORMAT_VERSION, "tokens": model.description.vocabulary.tokens}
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


def _transpose_matrices(graph: Any, tensor: Any) -> Any:
    *rows, first, second = range(tensor.type().dim())
    return graph.op("Transpose", tensor, perm_i=[*rows, second, first])
