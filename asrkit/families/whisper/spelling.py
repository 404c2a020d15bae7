"""A CTC branch over letters beside Whisper's decoder, for a language that it has yet to learn.

The decoder then knows none of the words, and makes up ones like those of other languages. CTC knows
no words at all, but keeps to the sounds. So the two err in different places.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asrkit.data.batch import SpeechBatch, WindowBatch, pad, pad_tokens
from asrkit.families.whisper.tokens import WhisperVocabulary
from asrkit.formats.vocabulary import path_length
from asrkit.models.ctc import ctc_losses
from asrkit.models.layers import at_least_float32
from asrkit.models.padding import Encoded
from asrkit.search.alignment import force_align
from asrkit.search.ctc import LOG_FLOOR, forward_sums
from asrkit.search.interface import Span
from asrkit.search.scorers import Scorer, Survivors
from asrkit.text.byte_pairs import bytes_of

# The letters are UTF-8's bytes, so that one layer serves every script. Left out are ASCII's signs,
# which are not spoken, and the first bytes of longer characters, which would only take up frames.
LETTERS, _BLANK, _SPACE = 0xC0, 0, ord(" ")
_UNSPOKEN = re.compile(rb"[^a-z0-9 \x80-\xbf]")
_FRAMES_PER_SECOND = 50
_MAX_HIDDEN, _KERNEL = 384, 5
_GAIN = 16  # of each layer. With Adam, new weights then learn so much faster than pretrained ones


class Spelling(nn.Module):
    """Maps the encoder's frames to log-probabilities of letters, and tokens to those letters."""

    def __init__(self, width: int, vocabulary: WhisperVocabulary) -> None:
        super().__init__()
        self.vocabulary, hidden = vocabulary, min(width, _MAX_HIDDEN)
        self.narrowing, self.mixing = nn.Linear(width, hidden), nn.Linear(hidden, hidden)
        self.context = nn.Conv1d(hidden, hidden, _KERNEL, padding="same", groups=hidden)
        self.output = nn.Linear(hidden, LETTERS)
        with torch.no_grad():
            for parameter in self.parameters():
                parameter.div_(_GAIN)

    def forward(self, encoded: Encoded) -> Tensor:
        """Return (batch, frames, letters), without the frames of a window's padding."""
        frames = encoded.frames[:, : encoded.lengths.max()].to(self.output.weight.dtype)
        valid = encoded.padding.valid[:, : frames.size(1), None]
        x = F.gelu(_GAIN * self.narrowing(frames)) * valid
        x = x + F.gelu(_GAIN * self.mixing(_GAIN * self.context(x.mT).mT))
        logits = _GAIN * self.output(F.layer_norm(x, x.shape[-1:]))
        return at_least_float32(logits).log_softmax(dim=-1)

    def letters_of(self, tokens: Sequence[int]) -> bytes:
        spelt = (self.vocabulary.tokens[token] for token in tokens if token < self.vocabulary.end)
        return _UNSPOKEN.sub(b"", b"".join(map(bytes_of, spelt)).lower())

    @cached_property
    def table(self) -> Tensor:
        """(vocabulary, letters) of every token, padded with blanks."""
        rows = [self.letters_of([token]) for token in range(len(self.vocabulary))]
        width = max(map(len, rows))
        padded = bytearray(b"".join(row.ljust(width, b"\0") for row in rows))
        return torch.frombuffer(padded, dtype=torch.uint8).view(-1, width)

    def spans(self, utterance: Encoded, tokens: Sequence[int]) -> list[Span] | None:
        """Time tokens by aligning their letters. One that is not spoken has the span before it."""
        spelt = [self.letters_of([token]) for token in tokens]
        log_probs = self(utterance)[0].cpu().numpy()
        if not (letters := force_align(log_probs, [*b"".join(spelt)], _BLANK)):
            return None
        spans, of_letters = [letters[0]], iter(letters)
        for own in spelt:
            # A space may be said anywhere in a pause.
            said = [span for letter, span in zip(own, of_letters, strict=False) if letter != _SPACE]
            least = min((span.probability for span in said), default=0)
            spans.append(Span(said[0].start, said[-1].end, least) if said else spans[-1])
        return spans[1:]

    def loss(self, batch: SpeechBatch, encoded: Encoded) -> Tensor:
        """Sum CTC's loss. A window's utterances are aligned apart, which is learnt far sooner."""
        log_probs, pieces, spellings = self(encoded), [], []
        for row, first, past, tokens in _utterances(batch, encoded.lengths.tolist()):
            letters = self.letters_of(tokens)
            if max(path_length(letters), 1) <= past - first:
                pieces.append(log_probs[row, first:past])
                spellings.append([*letters])
        if not pieces:
            return 0 * log_probs.sum()
        (frames, lengths), (targets, counts) = pad(pieces), pad_tokens(spellings)
        targets = targets.to(frames.device, non_blocking=True)
        return ctc_losses(frames, targets, lengths, counts, _BLANK).sum()


def _utterances(
    batch: SpeechBatch, lengths: list[int]
) -> Iterator[tuple[int, int, int, Sequence[int]]]:
    """Yield each utterance's row, its frames up to the middle of each pause, and its tokens."""
    if not isinstance(batch, WindowBatch):
        yield from ((n, 0, lengths[n], tokens) for n, tokens in enumerate(batch.transcripts()))
        return
    for row, (window, length) in enumerate(zip(batch.windows, lengths, strict=True)):
        middles = [(one.end + other.start) / 2 for one, other in pairwise(window.segments)]
        times = 0, *middles, length if window.cut_off is None else window.cut_off
        edges = [min(round(_FRAMES_PER_SECOND * time), length) for time in times]
        said = [segment.tokens for segment in window.segments] or [()]
        yield from (
            (row, *span, tokens) for span, tokens in zip(pairwise(edges), said, strict=True)
        )


class _Prefixes(NamedTuple):
    """CTC's forward variables of (utterances, hypotheses), as `CtcPrefixScorer` has them."""

    in_letter: Tensor
    in_blank: Tensor
    last: Tensor
    score: Tensor


class _State(NamedTuple):
    decoder: Any
    log_probs: Tensor  # (utterances, letters, time), with certain blanks as padding
    prefixes: _Prefixes
    proposed: Tensor  # (utterances, beam, proposals): the tokens that `prefixes` end in, if scored


@dataclass(frozen=True)
class SpelledScorer(Scorer[_State]):
    """Joint CTC and attention: the decoder proposes a few tokens, and CTC scores their letters."""

    decoder: Scorer[Any]
    spelling: Spelling
    ctc_weight: float
    proposals: int

    def start(self, encoded: Encoded) -> _State:
        log_probs = self.spelling(encoded).double().mT
        is_padding = ~encoded.padding.valid[:, None, : log_probs.size(2)]
        log_probs = log_probs.clamp(min=LOG_FLOOR).masked_fill(is_padding, LOG_FLOOR).contiguous()
        log_probs[:, :1].masked_fill_(is_padding, 0)
        in_blank = F.pad(log_probs[:, :1].cumsum(dim=-1), (1, 0))
        score = in_blank[..., 0]
        empty = _Prefixes(torch.full_like(in_blank, -math.inf), in_blank, score.long(), score)
        return _State(self.decoder.start(encoded), log_probs, empty, empty.last)

    def score(self, state: _State, last_tokens: Tensor) -> tuple[Tensor, _State]:
        attention, decoder = self.decoder.score(state.decoder, last_tokens)
        end = self.spelling.vocabulary.end  # which CTC may always choose
        proposed = F.pad(attention[..., :end].topk(self.proposals - 1).indices, (0, 1), value=end)
        own = attention.gather(2, proposed)
        before = _Prefixes(*(x.repeat_interleave(self.proposals, dim=1) for x in state.prefixes))
        after = self._extended(before, proposed.flatten(1), state.log_probs)
        by_ctc = (after.score - before.score).view_as(own).to(own.dtype).nan_to_num(LOG_FLOOR)
        joint = (1 - self.ctc_weight) * own + self.ctc_weight * by_ctc.clamp(max=0)
        scores = torch.full_like(attention, -math.inf).scatter_(2, proposed, joint)
        return scores, _State(decoder, state.log_probs, after, proposed)

    def _extended(self, before: _Prefixes, tokens: Tensor, log_probs: Tensor) -> _Prefixes:
        in_letter, in_blank, last, score = (x.clone() for x in before)
        spelt = self.spelling.table[tokens.cpu()].long()
        for letters in spelt[..., : int(spelt.count_nonzero(dim=2).max())].unbind(dim=2):
            rows, columns = (x.to(tokens.device) for x in letters.nonzero(as_tuple=True))
            letter, at = letters[letters > 0].to(tokens.device), (rows, columns)
            # The same letter can be said again only after a blank.
            ready = in_letter[at].masked_fill((last[at] == letter)[:, None], -math.inf)
            ready, emitting = ready.logaddexp(in_blank[at]), log_probs[rows, letter]
            score[at], last[at] = (ready[:, :-1] + emitting).logsumexp(dim=1), letter
            in_letter[at] = forward_sums(ready, emitting)
            in_blank[at] = forward_sums(in_letter[at], log_probs[rows, _BLANK])
        whole = in_letter[..., -1].logaddexp(in_blank[..., -1])
        has_ended = tokens == self.spelling.vocabulary.end
        return _Prefixes(in_letter, in_blank, last, whole.where(has_ended, score))

    def select(self, state: _State, survivors: Survivors) -> _State:
        is_chosen = survivors.of_hypotheses(state.proposed) == survivors.tokens[..., None]
        places = survivors.parents * self.proposals + is_chosen.byte().argmax(dim=2)
        prefixes = _Prefixes(*(x[survivors.utterances[:, None], places] for x in state.prefixes))
        decoder = self.decoder.select(state.decoder, survivors)
        return _State(decoder, survivors.of_utterances(state.log_probs), prefixes, places)
