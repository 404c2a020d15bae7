"""A transducer's searches, which go frame by frame and so also serve live speech."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.transducer import JointNetwork, PredictorState
from asrkit.search.ctc import CtcLogProbs, transcript_scores
from asrkit.search.interface import Decoding, Hypothesis, Span
from asrkit.search.options import DecodeOptions
from asrkit.search.scorers import Automaton

Tokens = tuple[int, ...]
_LOOK_AHEAD = 16  # frames that greedy search scores at once, since most are blank
_MIN_CTC_SCORE = -1e4  # a transcript too long for CTC ranks last, but is not lost


@dataclass(frozen=True)
class Transducer:
    """All that a search needs."""

    predictor: nn.Module
    joint: JointNetwork
    vocabulary: Vocabulary
    options: DecodeOptions
    automata: Sequence[tuple[float, Automaton[Any]]]
    is_monotonic: bool  # a token uses up its frame
    ctc: CtcLogProbs | None = None  # rescores the beam at the end, with `ctc-weight`

    def predict(
        self, tokens: Sequence[int], states: Sequence[PredictorState]
    ) -> list[tuple[Tensor, PredictorState]]:
        """For each token after its own state: the joint network's input, and the next state."""
        last = torch.tensor(tokens, device=self.joint.lin_dec.weight.device)[:, None]
        outputs, after = self.predictor(last, [*map(torch.cat, zip(*states, strict=True))])
        projected = self.joint.lin_dec(outputs[:, 0])
        return [(each, [part[row, None] for part in after]) for row, each in enumerate(projected)]

    def log_probs(self, encoded: Tensor, predicted: Tensor) -> np.ndarray:
        log_probs: np.ndarray = self.joint(encoded, predicted).cpu().double().numpy()
        log_probs[:, self.vocabulary.end] = -math.inf
        return log_probs

    def decoding(self) -> Callable[[], Decoding]:
        options = self.options
        is_greedy = options.search == "greedy" or (options.beam_size == 1 and not self.automata)
        return lambda: (_Greedy if is_greedy else _Beam)(self)


class _Greedy:
    def __init__(self, transducer: Transducer) -> None:
        self._transducer, self._time, self._score = transducer, 0, 0.0
        self._tokens, self._spans = list[int](), list[Span]()
        [(self._predicted, self._state)] = transducer.predict([transducer.vocabulary.blank], [])

    def advance(self, frames: Tensor) -> None:
        transducer, blank = self._transducer, self._transducer.vocabulary.blank
        encoded, at, said_here = transducer.joint.lin_enc(frames), 0, 0
        most = 1 if transducer.is_monotonic else transducer.options.max_symbols_per_frame
        while at < len(encoded):
            for scores in transducer.log_probs(encoded[at : at + _LOOK_AHEAD], self._predicted):
                self._score += scores[token := int(scores.argmax())]
                if token == blank:
                    at, said_here = at + 1, 0
                    continue
                self._tokens.append(token)
                self._spans.append(_span(self._time + at, scores[token]))
                [(self._predicted, self._state)] = transducer.predict([token], [self._state])
                if (said_here := said_here + 1) == most:
                    at, said_here = at + 1, 0
                break
        self._time += len(encoded)

    def so_far(self) -> list[int]:
        return [*self._tokens]

    def finish(self) -> list[Hypothesis]:
        best = Hypothesis(self._tokens, self._score, self._spans)
        return [] if math.isnan(best.score) else [best]


class _Prefix(NamedTuple):
    """What follows from a hypothesis's tokens alone."""

    predicted: Tensor
    state: PredictorState
    automata: list[Any]
    fused: np.ndarray  # what each next token adds, beside the transducer's own score
    fused_so_far: float  # what its own tokens have added


class _Paths(NamedTuple):
    score: float  # of all that spell the same tokens
    spans: tuple[Span, ...]  # of the best of them


class _Beam:
    """Time-synchronous decoding (Saon et al. 2020): a blank takes a path to the next frame."""

    def __init__(self, transducer: Transducer) -> None:
        self._transducer, self._time = transducer, 0
        [start] = transducer.predict([transducer.vocabulary.blank], [])
        states = [automaton.first_state for _, automaton in transducer.automata]
        self._prefixes = {Tokens(): self._prefix(*start, states, 0.0)}
        self._beam = {Tokens(): _Paths(0.0, ())}
        self._ctc_log_probs = list[Tensor]()

    def advance(self, frames: Tensor) -> None:
        if self._transducer.ctc:
            self._ctc_log_probs.append(self._transducer.ctc(frames).cpu())
        for encoded in self._transducer.joint.lin_enc(frames):
            self._beam = beam = self._step(encoded)
            self._prefixes = {
                t: p for t, p in self._prefixes.items() if t in beam or t[:-1] in beam
            }
            self._time += 1

    def so_far(self) -> list[int]:
        return [*next(iter(self._beam), ())]

    def finish(self) -> list[Hypothesis]:
        options, end = self._transducer.options, self._transducer.vocabulary.end
        found = [
            Hypothesis([*tokens], score + self._prefixes[tokens].fused[end], [*spans])
            for tokens, (score, spans) in self._rescored().items()
        ]
        found.sort(key=lambda h: -h.score / (len(h.tokens) + 1 if options.score_norm else 1))
        return [each for each in found if each.score > -math.inf][: options.nbest]

    def _rescored(self) -> dict[Tokens, _Paths]:
        """CTC scores whole transcripts, as the two branches need not say a token at one frame."""
        transducer, beam = self._transducer, self._beam
        if not (transducer.ctc and beam and self._time):
            return beam
        log_probs, blank = torch.cat(self._ctc_log_probs)[None], transducer.vocabulary.blank
        [scores] = transcript_scores(log_probs, torch.tensor([self._time]), [*beam], blank)
        weight, rescored = transducer.options.ctc_weight, {}
        for tokens, ctc in zip(beam, scores.clamp(min=_MIN_CTC_SCORE).tolist(), strict=True):
            score, spans = beam[tokens]
            own = score - self._prefixes[tokens].fused_so_far
            rescored[tokens] = _Paths(score + weight * (ctc - own), spans)
        return rescored

    def _step(self, encoded: Tensor) -> dict[Tokens, _Paths]:
        options, blank = self._transducer.options, self._transducer.vocabulary.blank
        moved_on, here = dict[Tokens, _Paths](), self._beam
        for said in range(options.max_symbols_per_frame + 1):
            if not here:
                break
            predicted = torch.stack([self._prefixes[tokens].predicted for tokens in here])
            log_probs = self._transducer.log_probs(encoded, predicted)
            stays = zip(here.items(), log_probs[:, blank], strict=True)
            after_blank = {t: _Paths(paths.score + stay, paths.spans) for (t, paths), stay in stays}
            moved_on = self._best_of(_merged(moved_on, after_blank))
            if said < options.max_symbols_per_frame and moved_on:
                here = self._extended(here, log_probs, self._floor(moved_on))
                if self._transducer.is_monotonic:
                    return self._best_of(_merged(moved_on, here))
        return moved_on

    def _extended(
        self, here: dict[Tokens, _Paths], log_probs: np.ndarray, floor: float
    ) -> dict[Tokens, _Paths]:
        vocabulary, size = self._transducer.vocabulary, self._transducer.options.beam_size
        parents = [*here]
        totals = log_probs + np.stack([self._prefixes[t].fused + here[t].score for t in parents])
        totals[:, vocabulary.blank] = -math.inf
        (kept,) = (totals.ravel() > floor).nonzero()
        kept = kept[np.argsort(-totals.ravel()[kept], kind="stable")[:size]]
        longer = {}
        for row, token in (divmod(index, len(vocabulary)) for index in kept.tolist()):
            spans = (*here[parents[row]].spans, _span(self._time, log_probs[row, token]))
            longer[(*parents[row], token)] = _Paths(totals[row, token], spans)
        self._add_prefixes([tokens for tokens in longer if tokens not in self._prefixes])
        return longer

    def _best_of(self, beam: dict[Tokens, _Paths]) -> dict[Tokens, _Paths]:
        """And the best that may end here, or a word list could leave only unfinished words."""
        size, end = self._transducer.options.beam_size, self._transducer.vocabulary.end
        possible = (tokens for tokens in beam if beam[tokens].score > -math.inf)
        ranked = sorted(possible, key=lambda tokens: -beam[tokens].score)
        reserve = next(([t] for t in ranked if self._prefixes[t].fused[end] > -math.inf), [])
        return {tokens: beam[tokens] for tokens in ranked[:size] + reserve}

    def _floor(self, beam: dict[Tokens, _Paths]) -> float:
        """What a further token must score, to have a chance of staying in the beam."""
        options, scores = self._transducer.options, [paths.score for paths in beam.values()]
        last = scores[options.beam_size - 1] if len(scores) >= options.beam_size else -math.inf
        return max(last, scores[0] - options.beam_threshold)

    def _add_prefixes(self, new: Sequence[Tokens]) -> None:
        if not new:
            return
        transducer, parents = self._transducer, [self._prefixes[tokens[:-1]] for tokens in new]
        predictions = transducer.predict([t[-1] for t in new], [each.state for each in parents])
        for tokens, parent, prediction in zip(new, parents, predictions, strict=True):
            pairs = zip(transducer.automata, parent.automata, strict=True)
            states = [automaton.advance(state, tokens[-1]) for (_, automaton), state in pairs]
            so_far = parent.fused_so_far + parent.fused[tokens[-1]]
            self._prefixes[tokens] = self._prefix(*prediction, states, so_far)

    def _prefix(
        self, predicted: Tensor, state: PredictorState, states: list[Any], fused_so_far: float
    ) -> _Prefix:
        fused = np.full(len(self._transducer.vocabulary), self._transducer.options.penalty, float)
        for (weight, automaton), own in zip(self._transducer.automata, states, strict=True):
            fused += weight * automaton.scores_after(own)
        return _Prefix(predicted, state, states, fused, fused_so_far)


def _merged(beam: dict[Tokens, _Paths], more: dict[Tokens, _Paths]) -> dict[Tokens, _Paths]:
    both = {
        t: _Paths(float(np.logaddexp(beam[t].score, more[t].score)), max(beam[t], more[t]).spans)
        for t in more
        if t in beam
    }
    return beam | more | both


def _span(frame: int, log_prob: float) -> Span:
    return Span(frame, frame + 1, math.exp(log_prob))
