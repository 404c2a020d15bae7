"""Our networks, behind the inputs, outputs and metadata of model types that sherpa-onnx knows.

It runs whatever graph keeps a type's contract. A stream's whole state is laid in one of the caches
that the type has, and any others are handed back unchanged.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from asrkit.errors import UserError
from asrkit.families.interface import WithHead
from asrkit.features.fbank import FbankOptions
from asrkit.inference.front_ends import FromOtherFilterbanks, WithFrontEnd
from asrkit.inference.model import LoadedModel
from asrkit.inference.onnx_graphs import Axes, traced
from asrkit.models.encoders.interface import Encoder
from asrkit.models.transducer import StatelessPredictor

FBANK = FbankOptions(num_mel_bins=80, high_freq=-400, snip_edges=False)  # what it computes
_ROWS, _ROWS_AND_TIME = {0: "N"}, {0: "N", 1: "T"}
_TRACED_ROWS = 2


@dataclass(frozen=True)
class Graphs:
    model: LoadedModel
    is_streaming: bool
    int8: bool

    def front_end(self) -> FromOtherFilterbanks:
        description = self.model.description
        if self.is_streaming:
            self.model.live_features()
        if not description.feature_pipeline:
            cause = "sherpa-onnx is given filterbanks here, and this model takes waveforms"
            raise UserError(cause, cure="Export it as ONNX, with --waveforms true.")
        return FromOtherFilterbanks(description.feature_pipeline, description.preprocess, FBANK)

    def files(self) -> dict[str, bytes]:
        """By the names of sherpa-onnx's own options for them."""
        network = self.model.network
        if not (transducer := network.transducer):
            head = network.exportable().head
            graph = self._streaming_ctc(head) if self.is_streaming else self._offline(head)
            return {"model": graph}
        predictor, joint = transducer.predictor, transducer.joint
        if not isinstance(predictor, StatelessPredictor):
            cause = "sherpa-onnx cannot run a recurrent predictor"
            raise UserError(cause, cure="Train the transducer with dtype: stateless.")
        if network.vocabulary.blank:
            raise UserError("sherpa-onnx cannot run a transducer whose blank is not token 0")
        encoder = self._streaming_encoder if self.is_streaming else self._offline
        sizes = {"vocab_size": len(network.vocabulary), "context_size": predictor.context_size}
        contexts = torch.zeros(_TRACED_ROWS, predictor.context_size, dtype=torch.long)
        halves = [*torch.zeros(2, _TRACED_ROWS, joint.lin_out.in_features)]
        joined = {"encoder_out": _ROWS, "decoder_out": _ROWS}
        decoder = _Decoder(predictor, joint.lin_dec)
        return {
            "encoder": encoder(joint.lin_enc),
            "decoder": traced(decoder, [contexts], {"y": _ROWS}, {"decoder_out": _ROWS}, sizes),
            "joiner": traced(joint, halves, joined, {"logit": _ROWS}, {}),
        }

    def _offline(self, head: nn.Module) -> bytes:
        """As a zipformer_ctc, or as a transducer's encoder."""
        network = WithFrontEnd(self.front_end(), WithHead(self.model.encoder, head))
        example = torch.zeros(_TRACED_ROWS, 200, FBANK.num_mel_bins), torch.tensor([200, 130])
        inputs = {"x": _ROWS_AND_TIME, "x_lens": _ROWS}
        outputs = {"out": {0: "N", 1: "steps"}, "out_lens": _ROWS}
        is_ctc = not self.model.network.transducer
        metadata = {"model_type": "zipformer2_ctc" if is_ctc else "conformer"}
        return traced(network, example, inputs, outputs, metadata, self.int8)

    def _streaming_ctc(self, head: nn.Module) -> bytes:
        """As a zipformer2_ctc of one layer, whose keys are the state."""
        size, rows = self._state_size(), _TRACED_ROWS
        metadata: dict[str, object] = {"model_type": "zipformer2", "query_head_dims": size}
        metadata |= dict.fromkeys(
            ("value_head_dims", "num_heads", "num_encoder_layers", "left_context_len"), 1
        )
        metadata |= {"encoder_dims": 2, "cnn_module_kernels": 3}
        attention = (1, rows, size), (1, rows, 1, 1), (1, rows, 1), (1, rows, 1)
        convolutions = (rows, 2, 1), (rows, 2, 1), (rows, 128, 3, 19)
        caches = [*map(torch.zeros, (*attention, *convolutions)), torch.zeros(rows).long()]
        return self._stepping(head, caches, [1, 1, 1, 1, 0, 0, 0, 0], metadata)

    def _streaming_encoder(self, head: nn.Module) -> bytes:
        """As an LSTM of one layer, whose hidden vector is the state."""
        size = self._state_size()
        metadata = {
            "model_type": "lstm",
            "num_encoder_layers": 1,
            "d_model": size,
            "rnn_hidden_size": 1,
        }
        caches = [torch.zeros(1, _TRACED_ROWS, width) for width in (size, 1)]
        return self._stepping(head, caches, [1, 1], metadata)

    def _stepping(
        self,
        head: nn.Module,
        caches: list[Tensor],
        row_axes: list[int],
        metadata: dict[str, object],
    ) -> bytes:
        window, shift = self.model.encoder.chunking(self.model.options.chunk_size)
        window += self.front_end().skipped_frames
        example = torch.zeros(_TRACED_ROWS, window, FBANK.num_mel_bins), *caches

        def axes(first: str, prefix: str) -> Axes:
            return {first: _ROWS} | {f"{prefix}{n}": {axis: "N"} for n, axis in enumerate(row_axes)}

        network = _Step(self.front_end(), self.model.encoder, head)
        metadata = metadata | {"T": window, "decode_chunk_len": shift}
        inputs, outputs = axes("x", "cache"), axes("out", "new_cache")
        return traced(network, example, inputs, outputs, metadata, self.int8)

    def _state_size(self) -> int:
        return sum(part.numel() for part in self.model.encoder.initial_state()) + 1  # never 0


class _Step(nn.Module):
    def __init__(self, front_end: nn.Module, encoder: Encoder, head: nn.Module) -> None:
        super().__init__()
        self.front_end, self.encoder, self.head = front_end, encoder, head
        self._shapes = [part.shape[1:] for part in encoder.initial_state()]

    def forward(self, x: Tensor, flat: Tensor, *unused: Tensor) -> tuple[Tensor, ...]:
        features, _ = self.front_end(x, torch.tensor([int(x.size(1))]))
        *parts, spare = flat[0].split([*map(math.prod, self._shapes), 1], dim=1)
        state = [
            part.reshape(x.size(0), *shape) for part, shape in zip(parts, self._shapes, strict=True)
        ]
        frames, state = self.encoder.step(features, state)
        flat = torch.cat([*(part.flatten(1) for part in state), spare], dim=1)[None]
        return self.head(frames), flat, *(each + 0 for each in unused)


class _Decoder(nn.Module):
    def __init__(self, predictor: StatelessPredictor, projection: nn.Module) -> None:
        super().__init__()
        self.predictor, self.projection = predictor, projection

    def forward(self, contexts: Tensor) -> Tensor:
        return self.projection(self.predictor.of_contexts(contexts.clamp(min=0)))  # -1 is no token
