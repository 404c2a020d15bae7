"""Beam search, batched over utterances and their hypotheses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import torch
from torch import Tensor

from asrkit.config import option
from asrkit.config.limits import MOST_BEAM
from asrkit.errors import UserError
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.padding import Encoded
from asrkit.search.interface import Hypothesis
from asrkit.search.scorers import Scorer, Survivors

# ESPnet1's end detection: so many lengths in a row, all so far behind the best
_END_LENGTHS, _END_MARGIN = 3, 10.0
# Time grows with the square of an utterance's encoder frames, and memory with them and the beam.
MOST_FRAMES, MOST_FRAMES_TIMES_BEAM = 30_000, 3_000_000


@dataclass(frozen=True)
class BeamOptions:
    """Beam search"""

    beam_size: int = option(
        1, "Beam size: the hypotheses kept at each step.", at_least=1, at_most=MOST_BEAM
    )
    nbest: int = option(
        1, "Length of the n-best list written for each utterance.", at_least=1, at_most=MOST_BEAM
    )
    penalty: float = option(
        0.0, "Insertion penalty, added to the score for each token. A positive value is a bonus."
    )
    maxlenratio: float = option(
        0.0,
        "Longest hypothesis, in tokens for each encoder frame. 0 means 1, with end detection; "
        "-N means N tokens in all.",
        at_least=-MOST_FRAMES,
        at_most=20,
    )
    minlenratio: float = option(
        0.0, "Shortest hypothesis, in tokens for each encoder frame.", at_least=0, at_most=1
    )
    pre_beam_ratio: float = option(
        1.5,
        "Pre-beam: CTC chooses among this x beam-size tokens, the best by the decoder and the "
        "language model. 0 lets it choose among all.",
        at_least=0,
        at_most=1_000_000,
    )

    def __post_init__(self) -> None:
        if 0 < self.maxlenratio < self.minlenratio:
            raise UserError("minlenratio is above maxlenratio")

    def require_searchable(self, frames: int, where: object = None) -> None:
        if frames > (most := min(MOST_FRAMES, MOST_FRAMES_TIMES_BEAM // self.beam_size)):
            raise UserError(
                f"it has {frames:,} encoder frames, and a beam of {self.beam_size:,} can search "
                f"at most {most:,}",
                where=where,
                cure="Cut it into segments, as `asrkit transcribe` does, or narrow the beam.",
            )

    def token_limits(self, frames: int) -> tuple[int, int]:
        ratio = self.maxlenratio or 1.0
        most = max(1, int(ratio * frames if ratio > 0 else -ratio))
        return min(int(self.minlenratio * frames), most), most


@dataclass
class _Finished:
    """One utterance's ended hypotheses."""

    options: BeamOptions
    most_gain: float  # by which one step can raise a score
    most_tokens: int
    hypotheses: list[Hypothesis] = field(default_factory=list)
    best_by_length: dict[int, float] = field(default_factory=dict)

    def add(self, hypothesis: Hypothesis) -> None:
        self.hypotheses.append(hypothesis)
        self.hypotheses.sort(key=lambda kept: -kept.score)
        del self.hypotheses[self.options.nbest :]
        self.best_by_length.setdefault(len(hypothesis.tokens), hypothesis.score)

    def is_settled(self, best_running: float, length: int) -> bool:
        if best_running == -math.inf:
            return True
        if len(self.hypotheses) < self.options.nbest:
            return False
        if best_running + self.most_gain * (self.most_tokens - length) <= self.hypotheses[-1].score:
            return True  # which changes no result
        recent = (self.best_by_length.get(length - back, math.inf) for back in range(_END_LENGTHS))
        return not self.options.maxlenratio and max(recent) < self.hypotheses[0].score - _END_MARGIN


@dataclass(frozen=True)
class BeamSearch:
    scorers: Sequence[tuple[float, Scorer[Any]]]  # with their weights, each above zero
    vocabulary: Vocabulary
    options: BeamOptions
    proposers: int = 0  # so many of the first scorers make the pre-beam; with 0 there is none

    def __call__(self, encoded: Encoded) -> list[list[Hypothesis]]:
        """Return each utterance's best hypotheses, best first. Finished utterances drop out."""
        device = encoded.frames.device
        self.options.require_searchable(encoded.frames.size(1), "an utterance")
        limits = [self.options.token_limits(frames) for frames in encoded.lengths.tolist()]
        bonus = sum(weight * scorer.highest_score for weight, scorer in self.scorers)
        most_gain = max(self.options.penalty + bonus, 0)
        results = [_Finished(self.options, most_gain, most) for _, most in limits]
        running, token_limits = results, torch.tensor(limits, device=device)
        tokens = torch.full((len(results), 1, 1), self.vocabulary.start, device=device)
        scores = torch.zeros(len(results), 1, dtype=torch.float64, device=device)
        states = [scorer.start(encoded) for _, scorer in self.scorers]
        for length in count():
            totals = scores[..., None] + self.options.penalty
            for index, (weight, scorer) in enumerate(self.scorers):
                if 0 < index == self.proposers:
                    totals = self._pre_beam(totals)
                step_scores, states[index] = scorer.score(states[index], tokens[..., -1])
                totals = totals + weight * step_scores
            self._forbid(totals, length, token_limits)
            survivors, scores = self._choose(totals, tokens, running)
            if not len(survivors.utterances):
                break
            states = [
                s.select(state, survivors)
                for (_, s), state in zip(self.scorers, states, strict=True)
            ]
            tokens = torch.cat(
                [survivors.of_hypotheses(tokens), survivors.tokens[..., None]], dim=2
            )
            running = [running[index] for index in survivors.utterances.tolist()]
            token_limits = survivors.of_utterances(token_limits)
        return [finished.hypotheses for finished in results]

    def _pre_beam(self, totals: Tensor) -> Tensor:
        """Leave each hypothesis its best tokens so far, and its end."""
        size = int(self.options.pre_beam_ratio * self.options.beam_size)
        if not 0 < size < totals.size(2):
            return totals
        kept = torch.zeros_like(totals, dtype=torch.bool).scatter_(2, totals.topk(size)[1], True)
        kept[..., self.vocabulary.end] = True
        return totals.masked_fill(~kept, -math.inf)

    def _forbid(self, totals: Tensor, length: int, token_limits: Tensor) -> None:
        fewest, most = token_limits[:, None].unbind(dim=2)
        ending = totals[..., self.vocabulary.end].masked_fill(length < fewest, -math.inf)
        totals.masked_fill_((length >= most)[..., None], -math.inf)
        totals[..., [self.vocabulary.blank, self.vocabulary.start]] = -math.inf
        totals[..., self.vocabulary.end] = ending

    def _choose(
        self, totals: Tensor, tokens: Tensor, running: list[_Finished]
    ) -> tuple[Survivors, Tensor]:
        """Take each utterance's best extensions, and set aside those that end."""
        candidates = totals.flatten(1)
        scores, picked = candidates.topk(min(self.options.beam_size, candidates.size(1)))
        parents, added = picked // totals.size(2), picked % totals.size(2)
        ended = (added == self.vocabulary.end) & scores.isfinite()
        for row, slot in ended.nonzero().tolist():
            spelt = tokens[row, parents[row, slot], 1:].tolist()
            running[row].add(Hypothesis(spelt, float(scores[row, slot])))
        scores = scores.masked_fill(~scores.isfinite() | ended, -math.inf)
        best, length = scores.amax(dim=1).tolist(), tokens.size(2) - 1
        unsettled = [
            row for row, done in enumerate(running) if not done.is_settled(best[row], length)
        ]
        kept = torch.tensor(unsettled, dtype=torch.long, device=totals.device)
        return Survivors(kept, parents[kept], added[kept], totals.shape[:2]), scores[kept]
