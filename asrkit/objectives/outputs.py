"""The model's outputs for a batch, shared by all that need them in one forward pass."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import torch
from torch import Tensor

from asrkit.data.batch import SpeechBatch
from asrkit.families.interface import AsrModel
from asrkit.models.padding import Encoded


class Outputs:
    """The encoder's frames for a batch, and CTC's log-probabilities once they are asked for."""

    def __init__(self, model: AsrModel, encoded: Encoded) -> None:
        self.encoded = encoded
        self._model = model
        self._has_gradients = torch.is_grad_enabled()

    @cached_property
    def ctc_log_probs(self) -> Tensor:
        """(batch, frames, vocabulary). The first to ask may be under `no_grad`; others are not."""
        with torch.set_grad_enabled(self._has_gradients):
            return self._model.ctc_log_probs(self.encoded.frames)


class ForwardPass:
    """Remembers outputs while it is open, and nothing at other times."""

    def __init__(self) -> None:
        self._is_open = self._has_gradients = False
        # Each batch is held too, so that no later one is given its id.
        self._known: dict[tuple[int, bool], tuple[SpeechBatch, Outputs]] = {}
        self._handed_out: set[Outputs] = set()

    @contextmanager
    def open(self) -> Iterator[None]:
        """Begin a pass, or join the one that is open."""
        if self._is_open:
            yield
            return
        self._is_open, self._has_gradients = True, torch.is_grad_enabled()
        try:
            yield
        finally:
            self._is_open, self._known, self._handed_out = False, {}, set()

    def outputs(self, model: AsrModel, batch: SpeechBatch) -> Outputs:
        if not self._is_open:
            return Outputs(model, _encode(model, batch))
        if (key := (id(batch), model.encoder.training)) not in self._known:
            with torch.set_grad_enabled(self._has_gradients):
                self._known[key] = batch, Outputs(model, _encode(model, batch))
        return self._known[key][1]

    def encode(self, model: AsrModel, batch: SpeechBatch) -> Encoded:
        """The shared frames, but a new draw of dropout for a caller that wants a second view."""
        if self._is_open and torch.is_grad_enabled() == self._has_gradients:
            outputs = self.outputs(model, batch)
            if outputs not in self._handed_out:
                self._handed_out.add(outputs)
                return outputs.encoded
        return _encode(model, batch)

    def around(self, model: AsrModel, encoded: Encoded) -> Outputs:
        """The shared outputs if these are their frames, or else new ones."""
        shared = (outputs for _, outputs in self._known.values() if outputs.encoded is encoded)
        return next(shared, None) or Outputs(model, encoded)


def _encode(model: AsrModel, batch: SpeechBatch) -> Encoded:
    return model.encoder(batch.features, batch.feature_lengths)
