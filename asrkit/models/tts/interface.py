"""What training and the cycle ask of a TTS."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from asrkit.config import option

_KEPT_VOICES = 256


class TtsInput(NamedTuple):
    """What is to be said, and by whom."""

    tokens: Tensor  # (batch, tokens), padded with zeros, without start or end
    lengths: Tensor
    voices: Tensor  # (batch, voice size)


class Synthesis(NamedTuple):
    features: Tensor  # (frames, bins)
    alignment: Tensor  # (places in the text, steps in time)
    stopped: bool = True  # by itself, and not at the limit


@dataclass(frozen=True)
class SynthesisOptions:
    """Synthesis"""

    maxlenratio: float = option(
        100.0,
        "The most frames to synthesise for each token, the start and the end included.",
        at_least=1,
        at_most=1000,
    )
    threshold: float = option(
        0.5, "Tacotron 2 stops when its stop token reaches this probability.", at_least=0, at_most=1
    )
    temperature: float = option(
        0.0,
        "The monotonic TTS's sampling temperature: 0 gives each state its mean spectrum and "
        "duration, and 1 draws them.",
        at_least=0,
        at_most=1,
    )


class Tts(nn.Module, ABC):
    """A text-to-speech model. Each utterance's result is what it would be alone."""

    loss_names: tuple[str, ...]
    voices: Tensor
    width: int  # which scales Noam's learning rate

    def __init__(self, feature_size: int, vocabulary_size: int, voice_size: int) -> None:
        super().__init__()
        self.feature_size = feature_size
        self.end = vocabulary_size - 1
        self.register_buffer("voices", torch.zeros(_KEPT_VOICES, voice_size))

    @abstractmethod
    def losses(self, text: TtsInput, features: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        """Each row's training losses, summed over its frames. Every row must be alignable."""

    @abstractmethod
    def synthesize(self, text: TtsInput, options: SynthesisOptions) -> list[Synthesis]: ...

    def units_in(self, transcripts: Iterable[Sequence[int]]) -> Tensor:
        """The lengths that `can_align` takes."""
        return torch.tensor([len(tokens) for tokens in transcripts])

    def can_align(self, token_lengths: Tensor, feature_lengths: Tensor) -> Tensor:
        return (token_lengths > 0) & (token_lengths <= feature_lengths)

    def cost(self, text: TtsInput, features: Tensor, lengths: Tensor) -> Tensor:
        """How badly each text explains its speech, for each frame. Infinite if it cannot at all."""
        rows = self.can_align(text.lengths, lengths)
        costs = torch.full((len(rows),), torch.inf, dtype=torch.float64, device=features.device)
        if rows.any():
            chosen = TtsInput(*(part[rows] for part in text))
            total = sum(self.losses(chosen, features[rows], lengths[rows]).values())
            costs[rows] = total / lengths[rows].to(costs)
        return costs

    def keep_voices(self, voices: Tensor) -> None:
        """Remember some of the training voices, to speak with and to standardise others by."""
        self.voices.copy_(voices[torch.arange(_KEPT_VOICES) * len(voices) // _KEPT_VOICES])

    def standardized(self, voices: Tensor) -> Tensor:
        known = self.voices.float()
        spread = known.var(dim=0).mean().sqrt().clamp(min=1e-2)
        return ((voices - known.mean(dim=0)) / spread).to(self.voices.dtype)

    def bracketed(self, text: TtsInput) -> tuple[Tensor, Tensor]:
        """The tokens between two ends, which stand for the silence around them."""
        tokens = nn.functional.pad(text.tokens, (1, 1), value=self.end)
        place = torch.arange(tokens.size(1)) > text.lengths[:, None]
        return tokens.masked_fill(place.to(tokens.device), self.end), text.lengths + 2
