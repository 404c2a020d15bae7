"""Intermediate CTC, self-conditioning and stochastic depth. tests/compat has ESPnet1's figures."""

import copy
from dataclasses import replace

import pytest
import torch

import asrkit
from asrkit.errors import UserError
from asrkit.families.description import load_asr
from asrkit.inference.export import export_onnx
from asrkit.inference.recognizer import Recognizer
from tests.helpers import BINS, TINY, new_model, read_log, run, tiny_model

CONDITIONED = {"elayers": 2, "intermediate_ctc_layer": "1", "self_conditioning": True}


def test_it_trains_takes_a_teacher_and_loads(toy, tmp_path, no_plots):
    options = CONDITIONED | {"intermediate_ctc_weight": 0.3, "stochastic_depth_rate": 0.3}
    run(*toy.asr_train(tmp_path, **options))
    first, last = (record["validation/main/loss_ctc_intermediate"] for record in read_log(tmp_path))
    assert last < first and load_asr(tmp_path / "model.loss.best")[0].encoder.conditioning_layer
    options |= {"init": tmp_path / "model.loss.best", "unlabeled_json": toy / "dev.json"}
    run(*toy.asr_train(tmp_path / "taught", **options, epochs=1, collapse_ratio=0))
    assert "main/loss_ctc_intermediate_pseudo" in read_log(tmp_path / "taught")[-1]


def test_a_copy_is_conditioned_on_its_own_head():
    model, inputs = tiny_model(**CONDITIONED).eval(), (torch.randn(1, 30, BINS), torch.tensor([30]))
    teacher, before = copy.deepcopy(model), model.encoder(*inputs).frames
    model.ctc.ctc_lo.bias.data[2] += 9
    assert torch.equal(teacher.encoder(*inputs).frames, before)
    assert not torch.allclose(model.encoder(*inputs).frames, before, atol=1e-3)


def test_it_exports(shipped, tmp_path):
    pytest.importorskip("onnxruntime")
    model = asrkit.Transcriber.load(shipped / "exp" / "tones" / "model").model
    sizes = model.description.vocabulary, model.description.input_size
    recognizer = Recognizer(new_model(TINY | CONDITIONED, *sizes).eval(), model.recognizer.options)
    assert export_onnx(replace(model, recognizer=recognizer), tmp_path / "a.onnx") < 1e-4


@torch.no_grad()
def test_stochastic_depth_skips_higher_layers_more_and_only_in_training():
    encoder, calls = tiny_model(elayers=2, stochastic_depth_rate=0.6).encoder, []
    inputs = torch.randn(1, 11, BINS), torch.tensor([11])
    assert torch.equal(encoder.eval()(*inputs)[0], tiny_model(elayers=2).encoder(*inputs)[0])
    for layer in encoder.train().encoders:
        layer.register_forward_hook(lambda layer, *_: calls.append(layer))
    for _ in range(300):
        encoder(*inputs)
    shares = [calls.count(layer) / 300 for layer in encoder.encoders]
    assert shares == pytest.approx([0.7, 0.4], abs=0.08)
    residual, ones = encoder.encoders[1].residual_ff, torch.ones(1)
    assert residual(0 * ones, ones, None).item() == pytest.approx(1 / 0.4)


@pytest.mark.parametrize(
    ("model", "weight", "message"),
    [
        ({"intermediate_ctc_layer": "2"}, 0, "no layer 2"),
        ({"intermediate_ctc_layer": "1;2"}, 0, "such as 6,12"),
        ({"self_conditioning": True}, 0, "needs intermediate-ctc-layer"),
        (CONDITIONED | {"mtlalpha": 0}, 0, "needs CTC"),
        ({}, 0.3, "needs intermediate-ctc-layer"),
        (CONDITIONED, 0.6, "add up to more than 1"),
    ],
)
def test_conflicts_are_refused_up_front(toy, model, weight, message):
    with pytest.raises(UserError, match=message):
        toy.hybrid([[0]], tiny_model(**model), intermediate_ctc_weight=weight)
