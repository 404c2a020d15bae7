"""From a torch module to an ONNX graph, and from that to one with 8-bit weights."""

import logging
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from asrkit.errors import UserError, import_extra

Axes = Mapping[str, Mapping[int, str]]  # of each input or output, those whose size is free
_OPSET = 18
_MAX_BYTES = 2**31 - 2**24  # what one ONNX file holds


def traced(
    network: nn.Module,
    example: Sequence[Tensor],
    inputs: Axes,
    outputs: Axes,
    metadata: Mapping[str, object],
    int8: bool = False,
) -> bytes:
    """By tracing: torch's newer exporter cannot leave an LSTM's length open."""
    if sum(parameter.nbytes for parameter in network.parameters()) > _MAX_BYTES:
        raise UserError("the weights take more than the 2 GB that an ONNX file can hold")
    onnx = import_extra("onnx")
    torch.onnx.register_custom_op_symbolic("aten::mT", _transpose_matrices, _OPSET)  # type: ignore[attr-defined]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of what a trace may miss, which is checked afterwards
        torch.onnx.export(
            network.eval(),
            tuple(example),
            content := BytesIO(),  # type: ignore[arg-type]
            input_names=[*inputs],
            output_names=[*outputs],
            dynamic_axes={**inputs, **outputs},
            opset_version=_OPSET,
            dynamo=False,
        )
    graph = onnx.load_from_string(content.getvalue())
    graph = _quantized(graph) if int8 else graph
    onnx.helper.set_model_props(graph, {key: str(value) for key, value in metadata.items()})
    return bytes(graph.SerializeToString())


@contextmanager
def exporting() -> Iterator[None]:
    import_extra("onnxruntime", "onnx")
    try:
        with torch.no_grad():
            yield
    except UserError:
        raise
    except Exception as error:  # ONNX Runtime's errors have no narrower base
        raise UserError(f"this encoder cannot be exported ({str(error)[:300]})") from None


def _quantized(graph: Any) -> Any:
    """The matrices of the network. The front end's range is too wide for 8 bits."""
    quantization = import_extra("onnxruntime.quantization", "onnx")
    front_end = [node.name for node in graph.graph.node if "/front_end/" in node.name]
    logging.root.addHandler(silence := logging.NullHandler())  # or it would install its own
    try:
        with tempfile.TemporaryDirectory() as folder:
            quantization.quantize_dynamic(
                graph,
                path := Path(folder, "int8.onnx"),
                op_types_to_quantize=["MatMul", "LSTM"],
                per_channel=True,
                reduce_range=True,  # or the products overflow on CPUs without VNNI
                nodes_to_exclude=front_end,
            )
            return import_extra("onnx").load(path)
    finally:
        logging.root.removeHandler(silence)


def _transpose_matrices(graph: Any, tensor: Any) -> Any:
    *rows, first, second = range(tensor.type().dim())
    return graph.op("Transpose", tensor, perm_i=[*rows, second, first])
