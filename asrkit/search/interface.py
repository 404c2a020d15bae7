"""What decoding, transcribing and teachers ask of a search."""

from typing import NamedTuple, Protocol

from asrkit.models.padding import Encoded


class Span(NamedTuple):
    """The encoder frames in which a token is said."""

    start: int
    end: int  # the frame after its last
    probability: float  # the highest that the token has in these frames


class Hypothesis(NamedTuple):
    tokens: list[int]  # without start or end
    score: float
    spans: list[Span] | None = None  # for each token, if timestamps were asked for and are known


class Search(Protocol):
    """A model family builds it from its own scorers and the language models'."""

    def __call__(self, encoded: Encoded) -> list[list[Hypothesis]]:
        """Return each utterance's hypotheses, best first. There may be none."""
