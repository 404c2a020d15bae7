"""Drawing transcripts from a recogniser, and the log-probabilities that a policy loss needs.

A sampler takes `count` draws for each utterance, and keeps those of one utterance together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from asrkit.formats.vocabulary import Vocabulary, path_length
from asrkit.models.layers import at_least_float32
from asrkit.models.padding import Encoded
from asrkit.search.ctc import CtcLogProbs, collapse_paths, transcript_scores
from asrkit.search.ctc_beam import CtcBeamSearch
from asrkit.search.interface import Hypothesis
from asrkit.search.options import JointOptions
from asrkit.search.scorers import Decoder, DecoderScorer


class Samples(NamedTuple):
    transcripts: list[list[int]]  # without start or end
    log_probs: Tensor  # (utterances, count), with their gradient


class Sampler(Protocol):
    def __call__(self, encoded: Encoded, count: int) -> Samples: ...


@dataclass(frozen=True)
class CtcSampler:
    """Draws a token for each frame. A transcript's probability is that of all its paths."""

    head: CtcLogProbs
    blank: int

    def __call__(self, encoded: Encoded, count: int) -> Samples:
        log_probs = self.head(encoded.frames)
        paths = _draw(log_probs.detach(), count).mT.flatten(0, 1)
        transcripts = collapse_paths(paths, encoded.lengths.repeat_interleave(count), self.blank)
        return Samples(
            transcripts, transcript_scores(log_probs, encoded.lengths, transcripts, self.blank)
        )


@dataclass(frozen=True)
class CtcNbest:
    """The likeliest transcripts in place of draws, which a confident model would make all alike.

    Given other views of the same speech, a list takes the likeliest of each in turn.
    """

    head: CtcLogProbs
    vocabulary: Vocabulary

    def __call__(self, encoded: Encoded, count: int, *other_views: Encoded) -> Samples:
        options = JointOptions(beam_size=count, nbest=count)
        with torch.no_grad():
            search = CtcBeamSearch(self.head, (), self.vocabulary, options)
            found = [search(view) for view in (encoded, *other_views)]
        lists = [
            _in_turn(nbests, frames)
            for frames, *nbests in zip(encoded.lengths.tolist(), *found, strict=True)
        ]
        log_probs, blank = self.head(encoded.frames), self.vocabulary.blank
        score = partial(transcript_scores, log_probs, encoded.lengths, blank=blank)
        return scored_lists(lists, count, score)


def scored_lists(
    lists: Sequence[list[list[int]]], count: int, score: Callable[[list[list[int]]], Tensor]
) -> Samples:
    """Bring each utterance's transcripts to `count`, and score them as (utterances, count).

    A list that is too short is filled with its first, at a log-probability of minus infinity.
    """
    lists = [own[:count] or [[]] for own in lists]
    transcripts = [row for own in lists for row in own + own[:1] * (count - len(own))]
    scores = score(transcripts)
    is_filling = torch.arange(count) >= torch.tensor([*map(len, lists)])[:, None]
    return Samples(transcripts, scores.masked_fill(is_filling.to(scores.device), -torch.inf))


def _in_turn(nbests: Sequence[Sequence[Hypothesis]], frames: int) -> list[list[int]]:
    """Each transcript once, if CTC can say it in so many frames."""
    merged = (tuple(each.tokens) for rank in zip_longest(*nbests) for each in rank if each)
    return [[*tokens] for tokens in dict.fromkeys(merged) if path_length(tokens) <= frames]


@dataclass(frozen=True)
class DecoderSampler:
    """Draws token after token, until the end token or as many as the encoder has frames."""

    decoder: Decoder
    start: int
    end: int

    def __call__(self, encoded: Encoded, count: int) -> Samples:
        # One pass both draws and scores, so that both see the same dropout.
        scorer = DecoderScorer(self.decoder)
        state, limits = scorer.start(encoded), encoded.lengths.to(encoded.frames.device)[:, None]
        last = torch.full((len(limits), count), self.start, device=limits.device)
        running, drawn = torch.ones_like(last, dtype=torch.bool), []
        total = at_least_float32(encoded.frames.new_zeros(last.shape))
        while running.any():
            log_probs, state = scorer.score(state, last)
            last = _draw(log_probs.detach(), 1)[..., 0].masked_fill(~running, self.end)
            total = total + log_probs.gather(2, last[..., None])[..., 0].masked_fill(~running, 0)
            drawn.append(last)
            running = running & (last != self.end) & (len(drawn) < limits)
        rows = torch.stack(drawn, dim=2).flatten(0, 1).tolist()
        return Samples([[token for token in row if token != self.end] for row in rows], total)


def _draw(log_probs: Tensor, count: int) -> Tensor:
    """Return (..., count) tokens. After an overflow any will do, since the window is skipped."""
    probs = log_probs.exp().nan_to_num(nan=1.0)
    return probs.flatten(0, -2).multinomial(count, replacement=True).view(*probs.shape[:-1], count)
