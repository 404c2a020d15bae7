"""A network with ESPnet1's `ASRInterface`, as batching and the search expect an `AsrModel`."""

from typing import Any, cast

import torch
from torch import Tensor, nn

from asrkit.errors import UserError
from asrkit.models.asr import AsrModel
from asrkit.models.layers import Cache
from asrkit.models.padding import Encoded, Padding

_SHORTEST_INPUT = 7  # for ESPnet1's convolutional front end


class _Encoder:
    """Encodes one utterance at a time, as the interface does."""

    sample_rate = None

    def __init__(self, network: Any, input_size: int) -> None:
        self.network = network
        self.input_size = input_size

    def output_lengths(self, lengths: Tensor) -> Tensor:
        """An upper bound, which is all that the interface allows."""
        return lengths * (lengths >= _SHORTEST_INPUT)

    def __call__(self, features: Tensor, lengths: Tensor) -> Encoded:
        frames = self.network.encode(features[0])[None]
        return Encoded(frames, Padding(torch.tensor([frames.size(1)]), like=frames))


class _Decoder:
    """Its scorer's states can be anything, so they stay here, and the cache holds their places."""

    def __init__(self, scorer: Any) -> None:
        self.scorer = scorer

    def project(self, encoded: Tensor) -> Cache:
        (self._frames,) = encoded
        no_tokens = encoded.new_zeros(0, dtype=torch.long)
        self._hypotheses = [(no_tokens, self.scorer.init_state(self._frames))]
        return []

    def __call__(
        self, tokens: Tensor, sources: Cache, source_mask: Tensor, past: Cache
    ) -> tuple[Tensor, Cache]:
        parents = [self._hypotheses[place] for place in (past[0][0].tolist() if past else [0])]
        rows, self._hypotheses = [], []
        for (before, state), token in zip(parents, tokens, strict=True):
            spelt = torch.cat([before, token])
            scores, state = self.scorer.score(spelt, state, self._frames)
            rows.append(scores)
            self._hypotheses.append((spelt, state))
        places = torch.arange(len(rows), device=tokens.device)
        return torch.stack(rows)[:, None], [(places, places)]


class _Model(nn.Module):
    def __init__(self, network: nn.Module, input_size: int, ctc: Any, decoder: Any) -> None:
        super().__init__()
        self.network = network
        self.encoder = _Encoder(network, input_size)
        self.ctc = ctc and ctc.log_softmax
        self.decoder = decoder and _Decoder(decoder)


def for_batching(network: nn.Module, input_size: int) -> AsrModel:
    return cast(AsrModel, _Model(network, input_size, None, None))


def for_search(network: Any, input_size: int) -> AsrModel:
    """Uses its `encode` and `scorers`, like ESPnet1's `--api v2`, but no untrained branch."""
    try:
        scorers = dict(network.scorers())
    except NotImplementedError:
        cure = "Decode it with ESPnet's own `python -m espnet.bin.asr_recog`."
        raise UserError("it has no scorers()", where=type(network).__name__, cure=cure) from None
    ctc, decoder = scorers.pop("ctc", None), scorers.pop("decoder", None)
    if scorers:
        cause = f"its scorer '{min(scorers)}' is not supported, only 'ctc' and 'decoder'"
        raise UserError(cause, where=type(network).__name__)
    ctc_share = getattr(network, "mtlalpha", 0.5)
    ctc, decoder = ctc.ctc if ctc and ctc_share > 0 else None, decoder if ctc_share < 1 else None
    return cast(AsrModel, _Model(network, input_size, ctc, decoder).eval())
