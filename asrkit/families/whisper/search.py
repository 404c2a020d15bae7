"""Whisper's search: the shared beam search, after a prompt and with guards against its habits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor

from asrkit.families.whisper.decoder import UNKNOWN_LANGUAGE, Context, WhisperDecoder
from asrkit.families.whisper.language_windows import language_guesses
from asrkit.families.whisper.prompting import Steering
from asrkit.families.whisper.spelling import SpelledScorer, Spelling
from asrkit.families.whisper.timing import Trace
from asrkit.models.padding import Encoded
from asrkit.models.transformer import cached_length
from asrkit.search.beam import BeamSearch
from asrkit.search.interface import Hypothesis
from asrkit.search.options import JointOptions
from asrkit.search.scorers import Scorer, Survivors

# The paper's test for silence: the no-speech token is likely, and the words are not.
_NO_SPEECH, _DOUBTFUL = 0.6, math.exp(-1)
# A loop is a phrase that comes so many times in a row, and fills so many tokens.
_LOOP_REPEATS, _LOOP_TOKENS = 4, 32
_PROPOSALS = 6  # the fewest tokens among which CTC chooses


@dataclass(frozen=True)
class WhisperSearch:
    decoder: WhisperDecoder
    options: JointOptions
    language: int | None  # its token; else the model's own, or else it is detected
    timed: bool
    biases: Sequence[tuple[float, Scorer[Any]]] = ()
    steering: Steering = Steering()
    spelling: Spelling | None = None  # to join in by ctc-weight

    def __call__(self, encoded: Encoded) -> list[list[Hypothesis]]:
        decoder, vocabulary = self.decoder, self.decoder.vocabulary
        context = decoder.precompute_cross_attention(encoded, absorb=self.options.beam_size == 1)
        languages, detected = self._languages(context)
        prompted = decoder(self.steering.around(decoder.prompt(languages)), context)
        at_start = prompted.states[:, len(self.steering.previous)]
        no_speech = decoder.logits(at_start).softmax(dim=-1)[:, vocabulary.no_speech]
        trace = Trace(decoder) if self.timed and not self.spelling else None
        scorer: Scorer[Any] = _Scorer(decoder, prompted.context, trace)
        if self.spelling:
            proposals = max(int(self.options.pre_beam_ratio * self.options.beam_size), _PROPOSALS)
            proposals = min(proposals, vocabulary.end)
            scorer = SpelledScorer(scorer, self.spelling, self.options.ctc_weight, proposals)
        found = BeamSearch([(1.0, scorer), *self.biases], vocabulary, self.options)(encoded)
        for row, nbest in enumerate(found):
            own_name = None if self.language else decoder.language_name
            language = own_name or vocabulary.language_of(int(languages[row]))
            nbest[:] = [
                each._replace(tokens=without_loop(each.tokens), language=language) for each in nbest
            ]
            frames = encoded.frames[row, : int(encoded.lengths[row])]
            if trace and nbest and nbest[0].tokens:
                spans = trace.spans(context, row, nbest[0].tokens, frames)
                nbest[0] = nbest[0]._replace(tokens=nbest[0].tokens[: len(spans)], spans=spans)
            if self.timed and self.spelling and nbest:
                aligned = self.spelling.spans(encoded.row(row), nbest[0].tokens)
                nbest[0] = nbest[0]._replace(spans=aligned)
            if self.timed and nbest and detected is not None:
                guesses = language_guesses(decoder, frames, detected[row])
                nbest[0] = nbest[0]._replace(guesses=guesses)
            is_doubtful = nbest and nbest[0].confidence(self.options.penalty) < _DOUBTFUL
            if is_doubtful and no_speech[row] > _NO_SPEECH:
                nbest[:] = [Hypothesis([], float(no_speech[row].log()), doubted=nbest[0])]
        return found

    def _languages(self, context: Context) -> tuple[Tensor, Tensor | None]:
        """Return each utterance's language token, and any (batch, languages) that chose it."""
        decoder = self.decoder
        known = decoder.language.new_tensor([*decoder.vocabulary.languages.values()])
        chosen = self.language or int(decoder.language)
        if chosen == UNKNOWN_LANGUAGE:
            log_probs = decoder.language_log_probs(context)
            return known[log_probs.argmax(dim=1)], log_probs
        return known.new_full((len(context.frames),), chosen), None


class _State(NamedTuple):
    context: Context
    transcripts: list[list[int]]  # of each hypothesis


@dataclass(frozen=True)
class _Scorer(Scorer[_State]):
    decoder: WhisperDecoder
    prompted: Context
    trace: Trace | None

    def start(self, encoded: Encoded) -> _State:
        return _State(self.prompted, [[] for _ in encoded.lengths])

    def score(self, state: _State, last_tokens: Tensor) -> tuple[Tensor, _State]:
        architecture, end = self.decoder.architecture, self.decoder.vocabulary.end
        step = self.decoder(last_tokens.reshape(-1, 1), state.context)
        logits = self.decoder.logits(step.states[:, 0])
        first = () if state.transcripts[0] else architecture.begin_suppress_tokens
        logits[:, [*architecture.suppress_tokens, *first]] = -math.inf
        logits[:, end + 1 :] = -math.inf
        scores = logits.log_softmax(dim=-1)
        is_full = cached_length(step.context.past) >= architecture.max_target_positions
        if ending := [row for row, t in enumerate(state.transcripts) if is_full or _loop_period(t)]:
            scores[ending, :end] = -math.inf
        scores = scores.view(*last_tokens.shape, -1)
        if self.trace:
            self.trace.add_step(step, scores)
        return scores, state._replace(context=step.context)

    def select(self, state: _State, survivors: Survivors) -> _State:
        if self.trace:
            self.trace.add_survivors(survivors)
        context = state.context.of_survivors(survivors)
        return _State(context, [[*said, new] for said, new in survivors.of_list(state.transcripts)])


def without_loop(tokens: list[int]) -> list[int]:
    """Cut a phrase that repeats to the end of the tokens down to its first occurrence."""
    if period := _loop_period(tokens):
        last = len(tokens) - 1
        while last >= period and tokens[last] == tokens[last - period]:
            last -= 1
        return tokens[: last + 1]
    return tokens


def _loop_period(tokens: list[int]) -> int | None:
    for period in range(1, len(tokens) // _LOOP_REPEATS + 1):
        length = max(period * _LOOP_REPEATS, _LOOP_TOKENS)
        if length <= len(tokens) and tokens[period - length :] == tokens[-length:-period]:
            return period
    return None
