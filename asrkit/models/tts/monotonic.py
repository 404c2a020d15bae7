"""A TTS that is a left-to-right hidden Markov model, whose parameters a network predicts.

Each token is a chain of states. A state has a Gaussian over cepstra and their slopes, and a
probability of lasting another step. The likelihood is summed over all monotonic alignments, so the
alignment and the durations are learnt without labels (as by Mehta et al. 2022). No frame is
predicted from earlier frames: the text is all that can explain the speech.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asrkit.config import option
from asrkit.features.transforms import cosine_basis
from asrkit.models.layers import Dropout, at_least_float32
from asrkit.models.options import dropout_option, layers_option, width_option
from asrkit.models.padding import Padding
from asrkit.models.tts.interface import Synthesis, SynthesisOptions, Tts, TtsInput

_IMPOSSIBLE = -1e6  # a log-probability; CTC's gradient is not a number at minus infinity
_NARROWEST = 0.1  # a deviation, beside that of all speech, so that no state fits one frame alone


@dataclass(frozen=True)
class MonotonicOptions:
    """The monotonic TTS"""

    states_per_token: int = option(
        3,
        "HMM states for each token: about one for each 50 ms, so 2 for characters and 8 for words.",
        at_least=1,
        at_most=100,
    )
    pause_after_token: bool = option(False, "Follow each token by a pause, as suits word units.")
    context_layers: int = layers_option(
        2,
        "Convolutional layers by which neighbouring tokens affect each other's states.",
        at_least=0,
    )
    observes: Literal["cepstra", "states"] = option(
        "cepstra",
        "What the TTS rebuilds: the cepstra of filterbanks, or features from `asrkit states` as "
        "they are. Those serve the cycle's reward alone.",
    )
    n_ceps: int = option(14, "How many cepstral coefficients the states model.", at_least=1)
    state_dim: int = width_option(128, "Width of the network that predicts the states.")
    reduction_factor: int = option(2, "Frames in each step of the HMM.", at_least=1, at_most=100)
    dropout_rate: float = dropout_option(0.1, "Dropout rate in the TTS.")


class _States(NamedTuple):
    means: Tensor  # (batch, states, 2 x cepstra)
    deviations: Tensor
    stay_logits: Tensor  # (batch, states)
    lengths: Tensor


class MonotonicTts(Tts):
    loss_names = ("loss_likelihood",)

    def __init__(
        self, feature_size: int, vocabulary_size: int, voice_size: int, options: MonotonicOptions
    ) -> None:
        super().__init__(feature_size, vocabulary_size, voice_size)
        self.options = options
        self.width = width = options.state_dim
        self.n_ceps = min(options.n_ceps, feature_size)
        self.observed_size = size = (
            feature_size if options.observes == "states" else 2 * self.n_ceps
        )
        self.chain = options.states_per_token + options.pause_after_token
        self.embed = nn.Embedding(vocabulary_size, options.states_per_token * width)
        self.context = nn.ModuleList(
            nn.Conv1d(width, width, 2 * self.chain + 1, padding="same")
            for _ in range(options.context_layers)
        )
        self.voice_colour = nn.Linear(voice_size, width)
        self.voice_shift = nn.Linear(voice_size, size)
        self.hidden = nn.Linear(width, width)
        self.output = nn.Linear(width, 2 * size + 1)
        self.correlations = nn.Parameter(torch.zeros(size, size))
        self.dropout = Dropout(options.dropout_rate)
        # All states start alike, so that the first alignments spread the tokens evenly.
        for layer in (self.voice_colour, self.voice_shift, self.output):
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)

    def can_align(self, token_lengths: Tensor, feature_lengths: Tensor) -> Tensor:
        steps = feature_lengths // self.options.reduction_factor
        return (token_lengths > 0) & (self._state_counts(token_lengths) <= steps)

    def losses(self, text: TtsInput, features: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        states = self._states(text)
        with torch.autocast(features.device.type, enabled=False):
            observed, steps = self._observe(at_least_float32(features), lengths)
            observed = observed @ self._decorrelation()
            # Each state is left exactly once, and stayed in at its other steps.
            scores = _log_densities(observed, states) + F.logsigmoid(states.stay_logits)[:, None]
            leaving = -states.stay_logits * Padding(states.lengths, states.means).valid
            likelihood = sum_over_alignments(scores, steps, states.lengths) + leaving.sum(dim=1)
        return {"loss_likelihood": -likelihood}

    def synthesize(self, text: TtsInput, options: SynthesisOptions) -> list[Synthesis]:
        states = self._states(text)
        strayed = options.temperature * states.deviations * torch.randn_like(states.means)
        means = (states.means + strayed) @ self._decorrelation().inverse()
        luck = 1 + options.temperature * (torch.empty_like(states.stay_logits).exponential_() - 1)
        frames = (1 + luck * states.stay_logits.exp()) * self.options.reduction_factor
        limits = ((text.lengths + 2) * options.maxlenratio).tolist()
        return [
            self._speak(means[row, :count], frames[row, :count], limits[row])
            for row, count in enumerate(states.lengths.tolist())
        ]

    def _state_counts(self, token_lengths: Tensor) -> Tensor:
        return token_lengths * self.chain + (1 if self.options.pause_after_token else 2)

    def _states(self, text: TtsInput) -> _States:
        """A silence, each token's chain, and a silence, which is the last pause if there is one."""
        tokens, _ = self.bracketed(text)
        chains = self.embed(tokens).unflatten(2, (-1, self.width))
        silence = chains[:, :1, :1]
        is_end = (tokens == self.end)[..., None, None]
        chains = torch.where(is_end, silence, chains)
        if self.options.pause_after_token:
            chains = torch.cat([chains, chains[:, :1, -1:].expand_as(chains[:, :, :1])], dim=2)
        x = chains.flatten(1, 2)[:, self.chain - 1 : 1 - self.chain or None]
        counts = self._state_counts(text.lengths)
        valid = Padding(counts, x).valid[..., None]
        for convolution in self.context:
            x = x + self.dropout(F.silu(convolution((x * valid).mT).mT))
        voices = self.dropout(self.standardized(text.voices))[:, None]
        voices = voices / math.sqrt(voices.size(2))
        if self.options.observes == "states":  # a mean of states would give the words away
            voices = torch.zeros_like(voices)
        x = F.silu(self.hidden(self.dropout(x)) + self.voice_colour(voices))
        output = at_least_float32(self.output(self.dropout(x)))
        means, spreads, stay = output.split([self.observed_size, self.observed_size, 1], dim=2)
        deviations = _NARROWEST + F.softplus(spreads)
        return _States(means + self.voice_shift(voices), deviations, stay[..., 0], counts)

    def _observe(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Return each step's cepstra and their slopes, and each row's number of steps."""
        size = self.options.reduction_factor
        if self.options.observes == "states":
            return F.avg_pool1d(features.mT, size).mT, lengths // size
        basis, sizes = self._cepstra(features)
        cepstra = F.avg_pool1d((features @ basis.T / sizes).mT, size).mT
        steps, place = lengths // size, torch.arange(cepstra.size(1))
        later = torch.minimum(place + 1, steps[:, None] - 1)
        earlier = (place - 1).clamp(min=0)
        slopes = cepstra[torch.arange(len(steps))[:, None], later] - cepstra[:, earlier]
        return torch.cat([cepstra, slopes], dim=2), steps

    def _decorrelation(self) -> Tensor:
        """Lets diagonal Gaussians share their correlations. Its determinant is 1."""
        above = at_least_float32(self.correlations).triu(diagonal=1)
        return above + torch.eye(len(above)).to(above)

    def _cepstra(self, like: Tensor) -> tuple[Tensor, Tensor]:
        """Their basis, and their usual sizes in normalised filterbanks."""
        basis = like.new_tensor(cosine_basis(self.feature_size)[: self.n_ceps])
        return basis, math.sqrt(self.feature_size) / torch.arange(1, self.n_ceps + 1).to(like)

    def _speak(self, means: Tensor, durations: Tensor, limit: float) -> Synthesis:
        """Hold each state for its frames, and fade from one to the next."""
        ends = durations.cumsum(dim=0)
        length = ends[-1].item()
        frames = torch.arange(int(min(limit, length)), device=ends.device) + 0.5
        fade = self.options.reduction_factor * 1.5
        begun = ((frames - (ends - durations)[:, None]) / fade + 0.5).clamp(0, 1)
        begun[0] = 1
        alignment = begun - F.pad(begun[1:], (0, 0, 0, 1))
        if self.options.observes == "states":
            return Synthesis(alignment.T @ means, alignment, stopped=length <= limit)
        basis, sizes = self._cepstra(means)
        features = alignment.T @ (means[:, : self.n_ceps] * sizes) @ basis
        return Synthesis(features, alignment, stopped=length <= limit)


def _log_densities(observed: Tensor, states: _States) -> Tensor:
    """Return (batch, steps, states), with the squared distances expanded into matrix products."""
    precisions = states.deviations**-2
    constants = states.means**2 * precisions + 2 * states.deviations.log() + math.log(2 * math.pi)
    products = observed @ (states.means * precisions).mT - 0.5 * observed**2 @ precisions.mT
    return products - 0.5 * constants.sum(dim=2)[:, None]


def sum_over_alignments(scores: Tensor, steps: Tensor, states: Tensor) -> Tensor:
    """Sum exp(scores) over the paths through (batch, steps, states) that visit each state in turn.

    That is CTC of the labels 1, 2, 3, ... with no blank, so its kernel does the work. It wants
    normalised scores; what that takes from a step is the same for all paths, and is put back.
    """
    if scores.is_cpu and not scores.requires_grad:
        return _forward_algorithm(scores.double(), steps, states)
    is_state = Padding(states, scores.mT).valid[:, None]
    scores = scores.double().masked_fill(~is_state, _IMPOSSIBLE)
    totals = scores.logsumexp(dim=2, keepdim=True)
    log_probs = F.pad(scores - totals, (1, 0), value=_IMPOSSIBLE).transpose(0, 1)
    labels = torch.arange(1, scores.size(2) + 1, device=scores.device).expand(len(scores), -1)
    taken = (totals[..., 0] * Padding(steps, scores).valid).sum(dim=1)
    return taken - F.ctc_loss(log_probs, labels, steps, states, reduction="none")


def _forward_algorithm(scores: Tensor, steps: Tensor, states: Tensor) -> Tensor:
    """Sum over the alignments, for a reward. With no blanks it is far faster than CTC's kernel."""
    rows, longest, most = scores.shape
    reached = scores.new_empty(longest + 1, rows, 1 + most)  # a place to start, then the states
    reached[0], reached[:, :, 0] = -torch.inf, -torch.inf
    reached[0, :, 0] = 0
    for before, after, step in zip(reached, reached[1:, :, 1:], scores.unbind(1), strict=False):
        torch.logaddexp(before[:, :-1], before[:, 1:], out=after).add_(step)
    return reached[steps, torch.arange(rows), states]
