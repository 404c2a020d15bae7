"""The outputs that the supervised objective shares within a forward pass."""

import weakref
from collections import Counter

import pytest
import torch

from asrkit.training.clock import Clock
from tests.helpers import tiny_model


@pytest.fixture
def watched(toy):
    objective, runs = toy.hybrid([[0, 1, 2]], tiny_model(dropout_rate=0.2)), Counter()
    for name in ("encoder", "ctc"):
        part = getattr(objective.model, name)
        part.register_forward_hook(lambda *_, name=name: runs.update([name]))
    return objective, next(objective.streams["main"]), runs


@pytest.mark.parametrize("asks_first", [True, False])
def test_a_pass_runs_the_encoder_and_ctc_once_whoever_asks_first(watched, asks_first):
    objective, batch, runs = watched
    with objective.forward_pass():
        if asks_first:
            with torch.no_grad():
                assert objective.outputs(batch).ctc_log_probs.requires_grad
        with objective.forward_pass():
            assert objective.sums(batch, Clock())["loss_ctc"].requires_grad
        assert objective.outputs(batch).ctc_log_probs.requires_grad
    assert runs == {"encoder": 1, "ctc": 1}


def test_nothing_outlives_a_pass_even_one_that_fails(watched):
    objective, batch, runs = watched
    with pytest.raises(ZeroDivisionError), objective.forward_pass():
        graph = weakref.ref(objective.outputs(batch).ctc_log_probs)
        raise ZeroDivisionError
    assert graph() is None
    assert objective.outputs(batch) is not objective.outputs(batch)
    assert runs["encoder"] == 3


def test_a_second_view_is_a_new_draw_and_a_target_has_no_gradient(watched):
    objective, batch, _ = watched
    with objective.forward_pass():
        with torch.no_grad():
            assert not objective.encode(batch).frames.requires_grad
        first, second = objective.encode(batch), objective.encode(batch)
        assert first is objective.outputs(batch).encoded
        assert not torch.equal(first.frames, second.frames)
        assert objective.eval().outputs(batch).encoded is not first
