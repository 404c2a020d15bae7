"""The model's outputs for a batch, shared by all that need them in one forward pass."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from asrkit.data.batch import SpeechBatch
from asrkit.families.heads.interface import Outputs
from asrkit.families.interface import AsrModel
from asrkit.models.padding import Encoded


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
            return Outputs(_encode(model, batch), model.ctc_log_probs)
        if (key := (id(batch), model.encoder.training)) not in self._known:
            with torch.set_grad_enabled(self._has_gradients):
                self._known[key] = batch, Outputs(_encode(model, batch), model.ctc_log_probs)
        return self._known[key][1]

    def encode(self, model: AsrModel, batch: SpeechBatch) -> Encoded:
        """Return the shared frames once. Later callers want a second view, with its own dropout."""
        if self._is_open and torch.is_grad_enabled() == self._has_gradients:
            outputs = self.outputs(model, batch)
            if outputs not in self._handed_out:
                self._handed_out.add(outputs)
                return outputs.encoded
        return _encode(model, batch)

    def around(self, model: AsrModel, encoded: Encoded) -> Outputs:
        """Return the shared outputs if these are their frames, or else new ones."""
        shared = (outputs for _, outputs in self._known.values() if outputs.encoded is encoded)
        return next(shared, None) or Outputs(encoded, model.ctc_log_probs)


def _encode(model: AsrModel, batch: SpeechBatch) -> Encoded:
    return model.encoder(batch.features, batch.feature_lengths)
