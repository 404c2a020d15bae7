"""CTC prefix beam search (Hannun et al. 2014), which goes frame by frame.

Its time is linear in the frames, where that of `BeamSearch` with CTC's scorer is quadratic.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.padding import Encoded
from asrkit.search.alignment import force_align
from asrkit.search.ctc import CtcLogProbs
from asrkit.search.interface import Hypothesis
from asrkit.search.options import JointOptions
from asrkit.search.scorers import Automaton

_ROOT = 0


class _Tree:
    """Numbers the prefixes, so that one that leaves the beam and comes back is the same one."""

    def __init__(self) -> None:
        self.parents, self._tokens = [-1], [-1]
        self._children: dict[tuple[int, int], int] = {}

    def child(self, node: int, token: int) -> int:
        child = self._children.setdefault((node, token), len(self.parents))
        if child == len(self.parents):
            self.parents.append(node)
            self._tokens.append(token)
        return child

    def spell(self, node: int) -> list[int]:
        tokens = []
        while node != _ROOT:
            tokens.append(self._tokens[node])
            node = self.parents[node]
        return tokens[::-1]


class _Beam(NamedTuple):
    """A row for each prefix."""

    nodes: list[int]
    states: list[list[Any]]  # each automaton's
    last: np.ndarray  # its last token
    # The log-probability that the frames so far spell it, and end in a blank or in that token
    in_blank: np.ndarray
    in_token: np.ndarray
    fused: np.ndarray  # (prefixes, vocabulary): all but CTC's score, after each further token


@dataclass(frozen=True)
class CtcBeamSearch:
    head: CtcLogProbs
    automata: Sequence[tuple[float, Automaton[Any]]]  # with their weights, each above zero
    vocabulary: Vocabulary
    options: JointOptions

    def __call__(self, encoded: Encoded) -> list[list[Hypothesis]]:
        self.options.require_searchable(encoded.frames.size(1), "an utterance")
        log_probs = self.head(encoded.frames).cpu().double().numpy()
        lengths = encoded.lengths.tolist()
        return [self._search(x[:length]) for x, length in zip(log_probs, lengths, strict=True)]

    def _search(self, log_probs: np.ndarray) -> list[Hypothesis]:
        if np.isnan(log_probs).any():
            return []
        tree, beam = _Tree(), self.first_beam()
        for frame in log_probs:
            beam = self.step(beam, frame, tree)
        return self.ended(beam, tree)

    def first_beam(self) -> _Beam:
        states = [automaton.first_state for _, automaton in self.automata]
        return _Beam(
            [_ROOT],
            [states],
            last=np.array([self.vocabulary.blank]),
            in_blank=np.zeros(1),
            in_token=np.full(1, -math.inf),
            fused=self._fused_after(states, 0.0)[None],
        )

    def ended(self, beam: _Beam, tree: _Tree) -> list[Hypothesis]:
        scores = np.logaddexp(beam.in_blank, beam.in_token) + beam.fused[:, self.vocabulary.end]
        return [
            Hypothesis(tree.spell(beam.nodes[row]), float(scores[row]))
            for row in np.argsort(-scores, kind="stable")[: self.options.nbest]
            if scores[row] > -math.inf
        ]

    def step(self, beam: _Beam, frame: np.ndarray, tree: _Tree) -> _Beam:
        blank, last = self.vocabulary.blank, beam.last
        spelt = np.logaddexp(beam.in_blank, beam.in_token)
        in_blank, in_token = spelt + frame[blank], beam.in_token + frame[last]
        extended = spelt[:, None] + frame
        # The last token can be said again only after a blank.
        extended[np.arange(len(last)), last] = beam.in_blank + frame[last]
        # An extension that is in the beam already joins its paths there.
        row_of = {node: row for row, node in enumerate(beam.nodes)}
        parents = np.array([row_of.get(tree.parents[node], -1) for node in beam.nodes])
        (children,) = (parents >= 0).nonzero()
        joining = parents[children], last[children]
        in_token[children] = np.logaddexp(in_token[children], extended[joining])
        extended[joining] = -math.inf
        extended[:, blank] = np.logaddexp(in_blank, in_token)  # a blank leaves a prefix as it is

        rows, tokens = self._choose(extended + beam.fused, beam.fused)
        kept = rows.tolist()
        nodes, states = [beam.nodes[row] for row in kept], [beam.states[row] for row in kept]
        stays, fused = tokens == blank, beam.fused[rows]
        for new in (~stays).nonzero()[0].tolist():
            token = int(tokens[new])
            nodes[new] = tree.child(nodes[new], token)
            pairs = zip(self.automata, states[new], strict=True)
            states[new] = [automaton.advance(state, token) for (_, automaton), state in pairs]
            fused[new] = self._fused_after(states[new], fused[new, token])
        return _Beam(
            nodes,
            states,
            np.where(stays, last[rows], tokens),
            np.where(stays, in_blank[rows], -math.inf),
            np.where(stays, in_token[rows], extended[rows, tokens]),
            fused,
        )

    def _choose(self, totals: np.ndarray, fused: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows and tokens of the best candidates, and of the best prefix that may end here.

        Without that one, a word list could leave nothing but unfinished words.
        """
        vocabulary, size = self.vocabulary, self.options.beam_size
        totals[:, [vocabulary.start, vocabulary.end]] = -math.inf
        candidates = totals.ravel()
        (kept,) = (candidates > candidates.max() - self.options.beam_threshold).nonzero()
        if len(kept) > size:
            kept = kept[candidates[kept].argpartition(-size)[-size:]]
        may_end = fused[:, vocabulary.end] > -math.inf
        row = np.where(may_end, totals[:, vocabulary.blank], -math.inf).argmax()
        if (reserve := row * len(vocabulary) + vocabulary.blank) not in kept:
            kept = np.append(kept, reserve)
        return np.divmod(kept, len(vocabulary))

    def _fused_after(self, states: list[Any], so_far: float) -> np.ndarray:
        fused = np.full(len(self.vocabulary), so_far + self.options.penalty)
        for (weight, automaton), state in zip(self.automata, states, strict=True):
            fused += weight * automaton.scores_after(state)
        fused[self.vocabulary.blank] = so_far
        return fused


class CtcDecoding:
    """That search, or else the best path, for frames as they come."""

    def __init__(self, search: CtcBeamSearch, is_greedy: bool) -> None:
        self._search, self._is_greedy, self._blank = search, is_greedy, search.vocabulary.blank
        self._tree, self._beam = _Tree(), search.first_beam()
        self._log_probs, self._path = list[np.ndarray](), list[int]()

    def advance(self, frames: Tensor) -> None:
        log_probs = self._search.head(frames[None])[0].cpu().double().numpy()
        self._log_probs.append(log_probs)
        self._path += log_probs.argmax(axis=1).tolist()
        for frame in () if self._is_greedy else log_probs:
            self._beam = self._search.step(self._beam, frame, self._tree)

    def so_far(self) -> list[int]:
        if self._is_greedy:
            return [token for token, _ in groupby(self._path) if token != self._blank]
        beam = self._beam
        scores = np.logaddexp(beam.in_blank, beam.in_token) + beam.fused[:, self._blank]
        return self._tree.spell(beam.nodes[scores.argmax()])

    def finish(self) -> list[Hypothesis]:
        log_probs = np.concatenate(self._log_probs)
        if self._is_greedy:
            found = [Hypothesis(self.so_far(), float(log_probs.max(axis=1).sum()))]
        else:
            found = self._search.ended(self._beam, self._tree)
        timed = [h._replace(spans=force_align(log_probs, h.tokens, self._blank)) for h in found[:1]]
        return timed + found[1:]
