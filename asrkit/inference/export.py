"""The encoder and its CTC head as ONNX, for features or for waveforms."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from asrkit.audio.waveforms import resample
from asrkit.data.batch import pad, pad_matrices
from asrkit.errors import UserError, import_extra
from asrkit.files import atomic_write
from asrkit.inference.front_ends import FromWaveforms, WithFrontEnd
from asrkit.inference.model import LoadedModel
from asrkit.inference.onnx_graphs import exporting, traced
from asrkit.inference.probes import babble
from asrkit.stored.versions import VERSION_KEY

FORMAT_VERSION = 2
_OUTPUTS = {"log_probs": {0: "rows", 1: "steps"}, "output_lengths": {0: "rows"}}
_TRACED_SECONDS = (2.0, 1.3)
_CHECKED_SECONDS = ((0.4,), (5.1,), (0.7, 3.3, 1.9))  # other lengths, and other batch sizes
_TOLERANCE = 1e-3  # of any probability
_INT8_TOLERANCE = 0.05  # of a frame's most changed probability, on average


def export_onnx(
    model: LoadedModel, path: Path, waveforms: bool = False, int8: bool = False
) -> float:
    """Write the file only if it agrees with torch, and return by how much they differ."""
    network, graph = model.network.exportable().eval(), _Graph(model, waveforms)
    with exporting():
        content = graph.convert(network, int8=False)
        if not (difference := graph.differences(content, network).max()) <= _TOLERANCE:
            raise _not_written("the export", difference)
        if int8:
            content = graph.convert(network, int8=True)
            if not (difference := graph.differences(content, network).mean()) <= _INT8_TOLERANCE:
                raise _not_written("with 8 bits it", difference, cure="Leave out --int8.")
    with atomic_write(path) as file:
        file.write(content)
    return float(difference)


def _not_written(what: str, difference: float, cure: str = "") -> UserError:
    cause = f"{what} differs from torch by {difference:.2g}, so it was not written"
    return UserError(cause, cure=cure)


class _Unsqueezed(nn.Module):
    """The front end of an encoder that takes samples itself."""

    def forward(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return waveforms[..., None], lengths


@dataclass(frozen=True)
class _Graph:
    model: LoadedModel
    takes_waveforms: bool

    def convert(self, network: nn.Module, int8: bool) -> bytes:
        description, inputs = self.model.description, {"features": {0: "rows", 1: "frames"}}
        notes = {VERSION_KEY: FORMAT_VERSION, "tokens": description.vocabulary.tokens}
        notes |= self.model.describe_input()
        if self.takes_waveforms:
            pipeline = description.feature_pipeline
            front_end = (
                FromWaveforms(pipeline, description.preprocess) if pipeline else _Unsqueezed()
            )
            network = WithFrontEnd(front_end, network)
            inputs = {"waveforms": {0: "rows", 1: "samples"}}
            notes |= {"front_end": None, "transforms": []}
        metadata = {key: json.dumps(value) for key, value in notes.items()}
        example, _ = self._examples(_TRACED_SECONDS)
        return traced(network, example, inputs | {"lengths": {0: "rows"}}, _OUTPUTS, metadata, int8)

    def differences(self, content: bytes, network: nn.Module) -> np.ndarray:
        """For each frame, the largest of its probabilities'."""
        session = import_extra("onnxruntime").InferenceSession(content)
        inputs, differences = session.get_inputs(), []
        for seconds in _CHECKED_SECONDS:
            given, features = self._examples(seconds)
            wanted, counts = network(*features)
            feeds = {each.name: x.numpy() for each, x in zip(inputs, given, strict=True)}
            got, own_counts = session.run(None, feeds)
            if got.shape != wanted.shape or own_counts.tolist() != counts.tolist():
                return np.array(np.inf)
            real = (torch.arange(wanted.size(1)) < counts[:, None]).numpy()
            differences.append(np.abs(np.exp(got) - wanted.exp().numpy())[real].max(axis=1))
        return np.concatenate(differences)

    def _examples(
        self, seconds: tuple[float, ...]
    ) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
        """The graph's input and the network's, each with its lengths."""
        model = self.model
        if self.takes_waveforms:
            sounds = [babble(model, s) for s in seconds]
            resampled = [resample(x, model.sample_rate, model.input_rate) for x in sounds]
            return pad_matrices(resampled), pad_matrices([model.input_of(x) for x in sounds])
        generator = torch.Generator().manual_seed(0)
        silences = (np.zeros(int(s * model.sample_rate), np.float32) for s in seconds)
        noise = pad([torch.randn(model.input_of(x).shape, generator=generator) for x in silences])
        return noise, noise
