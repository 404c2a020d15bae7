"""Decoding with CTC: the best path, timestamps, and the prefix probability for joint search."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from asrkit.models.padding import Encoded
from asrkit.search.alignment import force_align
from asrkit.search.interface import Hypothesis, Search
from asrkit.search.scorers import Scorer, Survivors

CtcLogProbs = Callable[[Tensor], Tensor]  # of the encoder's frames

LOG_FLOOR = -1e4  # keeps running sums finite; its exponential is exactly zero


def best_paths(log_probs: Tensor, lengths: Tensor, blank: int) -> list[list[int]]:
    """Greedy decoding: each frame's best token, without repeats and blanks."""
    return collapse_paths(log_probs.argmax(dim=-1), lengths, blank)


def collapse_paths(paths: Tensor, lengths: Tensor, blank: int) -> list[list[int]]:
    return [
        [token for token in path[:length].unique_consecutive().tolist() if token != blank]
        for path, length in zip(paths.cpu(), lengths.tolist(), strict=True)
    ]


@dataclass(frozen=True)
class WithoutPrior:
    """Scaled likelihoods (Miao et al. 2015), so that an LM's preferences do not count twice."""

    head: CtcLogProbs
    log_prior: Tensor

    def __call__(self, frames: Tensor) -> Tensor:
        log_probs = self.head(frames)
        return (log_probs - self.log_prior.to(log_probs)).log_softmax(dim=-1)


@dataclass(frozen=True)
class GreedyCtcSearch:
    head: CtcLogProbs
    blank: int

    def __call__(self, encoded: Encoded) -> list[list[Hypothesis]]:
        log_probs = self.head(encoded.frames)
        scores = (log_probs.amax(dim=-1) * encoded.padding.valid).sum(dim=1).tolist()
        paths = best_paths(log_probs, encoded.lengths, self.blank)
        return [[Hypothesis(*found)] for found in zip(paths, scores, strict=True)]


@dataclass(frozen=True)
class TimedByCtc:
    """Gives another search's best hypotheses their timestamps, by forced alignment."""

    search: Search
    head: CtcLogProbs
    blank: int

    def __call__(self, encoded: Encoded) -> list[list[Hypothesis]]:
        found = self.search(encoded)
        for nbest, frames, length in zip(found, encoded.frames, encoded.lengths, strict=True):
            if nbest:
                log_probs = self.head(frames[None, :length])[0].cpu().numpy()
                spans = force_align(log_probs, nbest[0].tokens, self.blank)
                nbest[0] = nbest[0]._replace(spans=spans)
        return found


class _State(NamedTuple):
    probs: Tensor  # (utterances, time, vocabulary), zero on padding
    lengths: Tensor
    # (utterances, beam, 1 + time): the log-probability that the first t frames spell the
    # hypothesis, and end in its last token or in a blank
    in_token: Tensor
    in_blank: Tensor
    last: Tensor  # (utterances, beam): each hypothesis's last token
    prefix: Tensor  # (utterances, beam): log ψ, the probability of all that start with it
    extended: Tensor  # (utterances, beam, vocabulary): log ψ after each token, once scored


@dataclass(frozen=True)
class CtcPrefixScorer(Scorer[_State]):
    """Scores a token by how it changes log ψ (Graves 2012; Watanabe et al. 2017).

    There is no loop over frames. ψ of every extension is one matrix product, and the forward
    recursions, being linear, are cumulative sums. Both need the range of float64.
    """

    head: CtcLogProbs
    blank: int
    end: int

    def start(self, encoded: Encoded) -> _State:
        valid = encoded.padding.valid
        probs = self.head(encoded.frames).double().exp() * valid[..., None]
        in_blank = F.pad(_log(probs[:, None, :, self.blank]).cumsum(dim=-1), (1, 0))
        in_token = torch.full_like(in_blank, -math.inf)
        prefix = probs.new_zeros(len(probs), 1)
        last = torch.full_like(prefix, self.end, dtype=torch.long)
        return _State(probs, valid.sum(dim=1), in_token, in_blank, last, prefix, prefix[..., None])

    def score(self, state: _State, last_tokens: Tensor) -> tuple[Tensor, _State]:
        spelt = torch.logaddexp(state.in_token, state.in_blank)
        peak = spelt.amax(dim=-1, keepdim=True).clamp(min=LOG_FLOOR * spelt.size(2))
        extended = ((spelt[..., :-1] - peak).exp() @ state.probs).log() + peak
        # The last token can be said again only after a blank.
        again = state.in_blank[..., :-1] + _of_tokens(state.probs, state.last).log()
        extended.scatter_(2, state.last[..., None], again.logsumexp(dim=-1, keepdim=True))
        utterances = torch.arange(len(spelt), device=spelt.device)
        extended[..., self.end] = spelt[utterances, :, state.lengths]
        extended[..., self.blank] = -math.inf
        scores = (extended - state.prefix[..., None]).nan_to_num(nan=-math.inf, neginf=-math.inf)
        return scores, state._replace(extended=extended)

    def select(self, state: _State, survivors: Survivors) -> _State:
        probs, pick = survivors.of_utterances(state.probs), survivors.of_hypotheses
        repeated = (pick(state.last) == survivors.tokens)[..., None]
        ready = torch.logaddexp(
            pick(state.in_blank), pick(state.in_token).masked_fill(repeated, -math.inf)
        )
        in_token = forward_sums(ready, _log(_of_tokens(probs, survivors.tokens)))
        in_blank = forward_sums(in_token, _log(probs[:, None, :, self.blank]))
        prefix = pick(state.extended).gather(2, survivors.tokens[..., None])
        lengths = survivors.of_utterances(state.lengths)
        return _State(probs, lengths, in_token, in_blank, survivors.tokens, prefix[..., 0], prefix)


def _log(probs: Tensor) -> Tensor:
    return probs.log().clamp(min=LOG_FLOOR)


def _of_tokens(probs: Tensor, tokens: Tensor) -> Tensor:
    """Return (utterances, beam, time): each hypothesis's token through the frames."""
    return probs.mT[torch.arange(len(probs), device=probs.device)[:, None], tokens]


def forward_sums(entering: Tensor, emitting: Tensor) -> Tensor:
    """Solve r[t + 1] = (r[t] + entering[t]) · emitting[t] from r[0] = 0, all in logarithms."""
    emitted = emitting.cumsum(dim=-1)
    arrived = (entering[..., :-1] - (emitted - emitting)).logcumsumexp(dim=-1)
    return F.pad(arrived + emitted, (1, 0), value=-math.inf)


def transcript_scores(
    log_probs: Tensor, lengths: Tensor, transcripts: Sequence[Sequence[int]], blank: int
) -> Tensor:
    """Return (utterances, count). Each utterance has as many transcripts, which lie together."""
    count = len(transcripts) // len(log_probs)
    tokens = torch.tensor([token for row in transcripts for token in row], dtype=torch.long)
    losses = F.ctc_loss(
        log_probs.repeat_interleave(count, dim=0).transpose(0, 1),
        tokens.to(log_probs.device),
        lengths.repeat_interleave(count),
        torch.tensor([len(transcript) for transcript in transcripts]),
        blank,
        reduction="none",
    )
    return -losses.view(-1, count)
