"""A network with ESPnet1's `ASRInterface`, behind our interfaces."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from asrkit.data.batch import pad
from asrkit.errors import UserError
from asrkit.families.espnet.recognize import OwnSearch, has_own_search
from asrkit.families.interface import AsrModel
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.encoders.interface import Encoder
from asrkit.models.layers import at_least_float32
from asrkit.models.padding import Encoded
from asrkit.search.ctc import CtcLogProbs
from asrkit.search.fusion import LanguageModels
from asrkit.search.interface import Hypothesis, Search
from asrkit.search.joint import Branches
from asrkit.search.options import DecodeOptions
from asrkit.search.scorers import Scorer, Survivors

_MIN_INPUT_FRAMES = 7  # for ESPnet1's convolutional input layer


class InterfaceEncoder(Encoder):
    """Holds the whole network, and encodes one utterance at a time, as the interface does."""

    def __init__(self, network: Any, input_size: int, width: int) -> None:
        super().__init__(input_size, width)
        self.network = network

    def output_lengths(self, lengths: Tensor) -> Tensor:
        """Return an upper bound, since `ASRInterface` does not tell its subsampling."""
        return lengths * (lengths >= _MIN_INPUT_FRAMES)

    def forward(self, features: Tensor, lengths: Tensor) -> Encoded:
        if has_own_search(self.network):
            return Encoded.of(features, lengths)
        rows = zip(features, lengths.tolist(), strict=True)
        return Encoded.of(*pad([self.network.encode(row[:length]) for row, length in rows]))


class InterfaceModel(AsrModel):
    encoder: InterfaceEncoder

    @property
    def stored_module(self) -> nn.Module:
        return self.encoder.network

    def _search(
        self, options: DecodeOptions, lms: LanguageModels, timed: bool, ctc_bias: CtcLogProbs | None
    ) -> Search:
        if has_own_search(network := self.encoder.network):
            return OwnSearch(network, self.vocabulary, options, lms)
        return _OneByOne(_branches(network, self.vocabulary).search(options, lms, timed))


def _branches(network: Any, vocabulary: Vocabulary) -> Branches:
    """Wrap the network's `scorers`, as ESPnet1's `--api v2` does, except any untrained one."""
    try:
        scorers = dict(network.scorers())
    except (AttributeError, NotImplementedError):
        cure = "Give it recognize(), or encode() and scorers()."
        raise UserError("it has no scorers()", where=type(network).__name__, cure=cure) from None
    ctc, decoder = scorers.pop("ctc", None), scorers.pop("decoder", None)
    if scorers:
        cause = f"its scorer '{min(scorers)}' is not supported, only 'ctc' and 'decoder'"
        raise UserError(cause, where=type(network).__name__)
    ctc_share = getattr(network, "mtlalpha", 0.5)
    return Branches(
        ctc.ctc.log_softmax if ctc and ctc_share > 0 else None,
        _InterfaceScorer(decoder) if decoder and ctc_share < 1 else None,
        vocabulary,
    )


@dataclass(frozen=True)
class _OneByOne:
    search: Search

    def __call__(self, encoded: Encoded) -> list[list[Hypothesis]]:
        rows = zip(encoded.frames, encoded.lengths, strict=True)
        return [
            self.search(Encoded.of(row[None, :length], length[None]))[0] for row, length in rows
        ]


class _Prefix(NamedTuple):
    frames: Tensor
    tokens: Tensor
    state: Any  # whatever ESPnet's scorer keeps


@dataclass(frozen=True)
class _InterfaceScorer(Scorer[Sequence[_Prefix]]):
    """ESPnet1's `ScorerInterface`, which takes one hypothesis of one utterance."""

    scorer: Any

    def start(self, encoded: Encoded) -> Sequence[_Prefix]:
        (frames,) = encoded.frames
        no_tokens = frames.new_zeros(0, dtype=torch.long)
        return [_Prefix(frames, no_tokens, self.scorer.init_state(frames))]

    def score(
        self, state: Sequence[_Prefix], last_tokens: Tensor
    ) -> tuple[Tensor, Sequence[_Prefix]]:
        rows, longer = [], []
        for (frames, before, own_state), token in zip(
            state, last_tokens.reshape(-1, 1), strict=True
        ):
            tokens = torch.cat([before, token])
            scores, own_state = self.scorer.score(tokens, own_state, frames)
            rows.append(scores)
            longer.append(_Prefix(frames, tokens, own_state))
        return at_least_float32(torch.stack(rows)).log_softmax(dim=-1)[None], longer

    def select(self, state: Sequence[_Prefix], survivors: Survivors) -> Sequence[_Prefix]:
        return [prefix for prefix, _ in survivors.of_list(state)]
