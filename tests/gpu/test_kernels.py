"""What the GPU is asked to do, and how often the host waits for it."""

import sys
import warnings
from contextlib import contextmanager

import pytest
import torch

from asrkit.models.encoders.rnn import _run as run_rnn
from asrkit.search.options import DecodeOptions
from tests.helpers import BINS, ON_A_GPU, tiny_model, updater_for

pytestmark = ON_A_GPU


@contextmanager
def waits():
    """Gives a list, which at the end names each wait."""
    found = []
    if pretend := sys.modules.get("tests.pretend_cuda.device"):
        pretend.WAITS.clear()
        yield found
        found += pretend.WAITS.elements()
        return
    with warnings.catch_warnings(record=True) as caught:
        torch.cuda.set_sync_debug_mode("warn")
        warnings.simplefilter("always")
        try:
            yield found
        finally:
            torch.cuda.set_sync_debug_mode("default")
    found += [f"{w.filename}:{w.lineno}" for w in caught if "synchronizing CUDA" in str(w.message)]


@pytest.mark.parametrize("opt", ["adamw", "muon"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_supervised_update_waits_only_for_ctc_and_the_norm(toy, opt, dtype):
    model = tiny_model(adim=32, elayers=2, intermediate_ctc_layer=1, dropout_rate=0.1)
    objective = toy.hybrid([[0, 1, 2], [3, 4]], model, intermediate_ctc_weight=0.2)
    updater = updater_for(objective, {"opt": opt}, "cuda", train_dtype=dtype, grad_clip=1)
    updater.update()
    with waits() as found:
        assert updater.update()
    # torch's CTC makes a few small copies in a row, of which only the first has to wait.
    assert len({wait.split()[0] for wait in found}) == 3 and len(found) <= 8, found


@torch.inference_mode()
def test_a_beam_search_waits_at_every_eighth_step():
    model, counts = tiny_model().cuda().eval(), []
    encoded = model.encoder(torch.randn(2, 200, BINS).cuda(), torch.tensor([200, 200]))
    for steps in (8, 40):
        limits = {"maxlenratio": 1 - steps, "minlenratio": 1}
        search = model.search(DecodeOptions(beam_size=3, ctc_weight=0.3, **limits))
        with waits() as found:
            assert len(search(encoded)[0][0].tokens) == steps - 1
        counts.append(len(found))
    assert counts[1] - counts[0] == 4, found


@pytest.mark.parametrize(("lengths", "is_masked"), [([40, 40], False), ([40, 20], True)])
def test_attention_has_a_mask_only_for_padding(monkeypatch, lengths, is_masked):
    calls, attend = [], torch.nn.functional.scaled_dot_product_attention

    def noted(*arguments, is_causal=False):
        calls.append((arguments[3] is not None, is_causal))
        return attend(*arguments, is_causal=is_causal)

    monkeypatch.setattr("torch.nn.functional.scaled_dot_product_attention", noted)
    model = tiny_model().cuda()
    encoded = model.encoder(torch.randn(2, 40, BINS).cuda(), torch.tensor(lengths))
    model.decoder.teacher_forced(torch.ones(2, 3).long().cuda(), torch.tensor([3, 3]), encoded)
    assert calls[:2] == [(is_masked, False), (False, True)]


def test_bfloat16_leaves_an_rnn_in_float32():
    rnn, x = torch.nn.LSTM(4, 4, batch_first=True).cuda(), torch.randn(2, 5, 4).cuda()
    with torch.autocast("cuda", torch.bfloat16):
        mixed = run_rnn(rnn, x, torch.tensor([5, 3]))
    torch.testing.assert_close(mixed.cpu(), run_rnn(rnn, x, torch.tensor([5, 3])).cpu())


def test_the_cycle_goes_on_after_speech_that_is_too_short(toy, synthesisers, monkeypatch):
    objective = toy.cycle(synthesisers, unpaired_json=None)
    speak, shortened = objective.speak, []

    def speak_briefly_once(batch):
        spoken, cut_off = speak(batch)
        if not shortened:
            shortened.append(spoken.feature_lengths.fill_(1))
        return spoken, cut_off

    monkeypatch.setattr(objective, "speak", speak_briefly_once)
    updater = updater_for(objective, {"opt": "sgd", "lr": 1e-3}, "cuda", accum_grad=2)
    assert updater.update() and updater.tally.means()["loss_ctc_text"] > 0
