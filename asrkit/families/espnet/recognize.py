"""Decoding by a class's own `recognize()`, as ESPnet1's first API does."""

import math
from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from asrkit.config import to_dict
from asrkit.errors import UserError
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.lm import LanguageModel
from asrkit.models.padding import Encoded
from asrkit.search.fusion import LanguageModels
from asrkit.search.interface import Hypothesis
from asrkit.search.options import DecodeOptions

# ESPnet1's own arguments, which classes read though they choose nothing here
_UNSET = {"rnnlm": None, "word_rnnlm": None, "ctc_window_margin": 0, "verbose": 0, "num_encs": 1}


def has_own_search(network: object) -> bool:
    """Tell whether `recognize` is newer than any `scorers`, in the order of the classes."""

    def depth_of(name: str) -> float:
        classes = enumerate(type(network).__mro__)
        return next((depth for depth, kind in classes if name in vars(kind)), math.inf)

    return depth_of("recognize") < depth_of("scorers")


@dataclass(frozen=True)
class OwnSearch:
    """Its `Encoded` are the features themselves."""

    network: Any
    vocabulary: Vocabulary
    options: DecodeOptions
    lms: LanguageModels

    def __post_init__(self) -> None:
        neural, *others = self.lms
        if any(others) or not isinstance(neural, LanguageModel | None):
            cause = "its recognize() takes no language model but --rnnlm"
            cure = "For the others, give it encode() and scorers()."
            raise UserError(cause, where=type(self.network).__name__, cure=cure)

    def __call__(self, encoded: Encoded) -> list[list[Hypothesis]]:
        arguments = Namespace(**_UNSET | to_dict(self.options))
        lm = _Predicting(self.lms.neural) if isinstance(self.lms.neural, LanguageModel) else None
        rows = zip(encoded.frames.cpu().numpy(), encoded.lengths.tolist(), strict=True)
        tokens = self.vocabulary.tokens
        return [self._nbest(self.network.recognize(x[:n], arguments, tokens, lm)) for x, n in rows]

    def _nbest(self, found: Any) -> list[Hypothesis]:
        """Read hypotheses with `yseq` and `score`, or take the best path of (frames, tokens)."""
        edges = self.vocabulary.blank, self.vocabulary.end
        if isinstance(found, list):
            said = [([int(token) for token in each["yseq"]], each["score"]) for each in found]
        elif (logits := torch.as_tensor(found)).shape[-1:] == (len(self.vocabulary),):
            scores, path = logits.flatten(0, -2).log_softmax(dim=1).max(dim=1)
            said = [(path.unique_consecutive().tolist(), scores.sum())]
        else:
            cause = "its recognize() gives neither hypotheses nor a score for each token"
            raise UserError(cause, where=type(self.network).__name__)
        return [Hypothesis([t for t in own if t not in edges], float(s)) for own, s in said]


@dataclass(frozen=True)
class _Predicting:
    """Our language model, with the method that ESPnet1's searches call."""

    lm: LanguageModel

    def predict(self, state: Any, last_tokens: Tensor) -> tuple[Any, Tensor]:
        logits, state = self.lm(last_tokens.view(-1, 1), state or [])
        return state, logits[:, -1].float().log_softmax(dim=1)

    def final(self, state: Any, index: int | None = None) -> float:
        return 0.0
