"""A batch in the form that a fork's own ESPnet1 gave it.

At first an iterator gave `[(xs, ys)]`, lists of NumPy arrays, and the updater called its
`converter`. From version 0.5.3 on it gave the converter's tensors. Forks tell kinds of batches
apart by the length of that tuple, so the other form would not always fail.
"""

import inspect
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from asrkit.data.batch import SpeakerBatch, SpeechBatch, pad_matrices

Converter = Callable[[SpeechBatch], tuple[Tensor, ...]]


class RawBatch(list[tuple[list[np.ndarray], ...]]):
    """`[(xs, ys)]`, or `[(xs, spembs, ys)]` with speaker vectors, the longest utterance first."""

    def __init__(self, batch: SpeechBatch, convert: Converter) -> None:
        order = batch.feature_lengths.argsort(descending=True, stable=True).tolist()
        lengths, transcripts = batch.feature_lengths.tolist(), batch.transcripts()
        xs = [batch.features[row, : lengths[row]].numpy() for row in order]
        ys = [np.array(transcripts[row], np.int64) for row in order]
        vectors = (
            [[*batch.speaker_vectors[order].numpy()]] if isinstance(batch, SpeakerBatch) else []
        )
        super().__init__([(xs, *vectors, ys)])
        self._convert = convert

    def tensors(self) -> tuple[Tensor, ...]:
        """Convert the arrays as they are now, since the fork may have changed them."""
        [(xs, *vectors, ys)] = self
        batch = SpeechBatch.of([""] * len(xs), *pad_matrices(xs), [y.tolist() for y in ys])
        for own in vectors:
            batch = SpeakerBatch(**vars(batch), speaker_vectors=torch.from_numpy(np.stack(own)))
        return self._convert(batch)


def converts_for_itself(classes: Sequence[type]) -> bool:
    """Tell whether a fork's methods use a converter. `classes` go from the fork to its bases."""
    replaced = {"__init__"}
    for kind in classes:
        for name, member in vars(kind).items():
            if inspect.isfunction(member) and name not in replaced:
                if "converter" in (used := inspect.unwrap(member).__code__.co_names):
                    return True
                if name not in used:  # as it would be to call its base's
                    replaced.add(name)
    return False
