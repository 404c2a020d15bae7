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

_MAX_CACHED = 50_000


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
        table, longest = read_table(xvector_scp) if xvector_scp else {}, (-1, "")
        self._scp = xvector_scp
        self._locations: dict[str, str] = {}  # of the vectors or, without any, of the features
        for each in utterances:
            if each.speaker_vector and not xvector_scp:
                cause = "data.json has a speaker vector, which would not be used"
                raise UserError(cause, where=each.id, cure="Give their list as --xvector-scp.")
            in_table = table.get(each.id) or table.get(each.speaker, "")
            self._locations[each.id] = in_table if xvector_scp else each.features
            longest = max(longest, (each.frames, each.id))
        if missing := [name for name, location in self._locations.items() if not location]:
            cause = f"has no vector for {some(missing)}, nor for their speakers"
            raise UserError(cause, where=xvector_scp)
        self._vector = lru_cache(_MAX_CACHED)(self._read_vector)  # each epoch asks again
        self.size = size or len(self._vector(longest[1]))
        self.of([longest[1]])

    def of(self, ids: Sequence[str]) -> Tensor:
        vectors = [self._vector(name) for name in ids]
        if odd := [name for name, v in zip(ids, vectors, strict=True) if v.shape != (self.size,)]:
            raise UserError(
                f"the vector of {some(odd)} does not have {self.size} values", where=self._scp
            )
        return torch.from_numpy(np.stack(vectors).astype(np.float32))

    def spread(self, count: int) -> Tensor:
        """Return up to `count` of the vectors, evenly spread through the set."""
        ids = list(self._locations)
        return self.of(ids[:: -(-len(ids) // count)])

    def _read_vector(self, name: str) -> np.ndarray:
        matrix = read_matrix(self._locations[name])
        return matrix.ravel() if self._scp else spectral_embedding(matrix)


def spectral_embedding(features: np.ndarray) -> np.ndarray:
    """The mean spectrum of the loudest frames, and of the quietest: the speaker, and the room."""
    by_loudness = features[features.mean(axis=1).argsort()]
    third = max(1, len(features) // 3)
    return np.concatenate([by_loudness[-third:].mean(axis=0), by_loudness[:third].mean(axis=0)])
