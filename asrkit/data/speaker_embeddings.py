"""Speaker vectors: looked up in a Kaldi x-vector scp, or computed from the speech itself."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from asrkit.config import option
from asrkit.errors import UserError, some
from asrkit.formats.ark import read_matrix
from asrkit.formats.tables import read_table
from asrkit.formats.utterances import Utterance

_MOST_CACHED = 50_000


@dataclass(frozen=True)
class SpeakerOptions:
    """Speaker embeddings"""

    xvector_scp: Path | None = option(
        None,
        "Speaker embeddings, such as x-vectors, by utterance or by speaker. Without it, each "
        "utterance's spectrum gives its own.",
    )


class SpeakerEmbeddings:
    """The speaker vectors of some utterances, by their ids."""

    def __init__(
        self, utterances: Iterable[Utterance], xvector_scp: Path | None, size: int | None = None
    ) -> None:
        """`size` is what a trained TTS needs."""
        self._utterances = {utterance.id: utterance for utterance in utterances}
        self._scp = xvector_scp
        self._locations: dict[str, str] = {}
        if xvector_scp:
            table = read_table(xvector_scp)
            for name, utterance in self._utterances.items():
                self._locations[name] = table.get(name) or table.get(utterance.speaker, "")
            if missing := [name for name, location in self._locations.items() if not location]:
                cause = f"has no vector for {some(missing)}, nor for their speakers"
                raise UserError(cause, where=xvector_scp)
        self._vector = lru_cache(_MOST_CACHED)(self._read_vector)  # each epoch asks again
        longest = max(self._utterances.values(), key=lambda utterance: utterance.frames)
        self.size = size or len(self._vector(longest.id))
        self.of([longest.id])

    def of(self, ids: Sequence[str]) -> Tensor:
        vectors = [self._vector(name) for name in ids]
        if odd := [name for name, v in zip(ids, vectors, strict=True) if v.shape != (self.size,)]:
            raise UserError(
                f"the vector of {some(odd)} does not have {self.size} values", where=self._scp
            )
        return torch.from_numpy(np.stack(vectors).astype(np.float32))

    def spread(self, most: int) -> Tensor:
        """Some of the vectors, from all through the set."""
        ids = list(self._utterances)
        return self.of(ids[:: -(-len(ids) // most)])

    def _read_vector(self, name: str) -> np.ndarray:
        if self._scp:
            return read_matrix(self._locations[name]).ravel()
        return spectral_embedding(read_matrix(self._utterances[name].features))


def spectral_embedding(features: np.ndarray) -> np.ndarray:
    """The mean spectrum of the loudest frames, and of the quietest: the speaker, and the room."""
    by_loudness = features[features.mean(axis=1).argsort()]
    third = max(1, len(features) // 3)
    return np.concatenate([by_loudness[-third:].mean(axis=0), by_loudness[:third].mean(axis=0)])
