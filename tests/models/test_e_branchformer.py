"""The E-Branchformer by itself. tests/compat sets it beside ESPnet2's."""

import json
from dataclasses import replace

import pytest
import torch

import asrkit
from asrkit.errors import UserError
from asrkit.families.description import load_asr
from asrkit.inference.export import export_onnx
from asrkit.inference.recognizer import Recognizer
from tests.helpers import BINS, TINY, new_model, read_log, run

SMALL = {"model_module": "e_branchformer", "adim": 16, "aheads": 2, "elayers": 2, "eunits": 16}
SMALL |= {"cgmlp_linear_units": 32, "cgmlp_conv_kernel": 5, "merge_conv_kernel": 3}
SMALL |= {"dunits": 16, "frontend_channels": 4, "transformer_encoder_pos_enc_layer_type": "rotary"}


def test_padding_changes_nothing():
    encoder = new_model(SMALL).encoder.double().eval()
    for parameter in encoder.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)  # a new gate's kernel is about zero
    features, lengths = torch.randn(3, 60, BINS).double(), torch.tensor([33, 60, 11])
    together = encoder(features, lengths)
    for row, length in enumerate(lengths.tolist()):
        alone = encoder(features[row : row + 1, :length], lengths[row : row + 1]).frames[0]
        torch.testing.assert_close(together.frames[row, : together.lengths[row]], alone)


def test_it_learns_and_is_stored_so_that_older_releases_refuse_it(toy, tmp_path, no_plots):
    run(*toy.asr_train(tmp_path, **dict.fromkeys(TINY) | SMALL, epochs=14, mtlalpha=1))
    first, *_, last = (record["validation/main/loss"] for record in read_log(tmp_path))
    assert last < first / 2
    stored = json.loads((tmp_path / "model.json").read_text())[2]
    assert stored["asrkit_format"] == 2 and "cgmlp_conv_kernel" in stored["requires"]
    assert load_asr(tmp_path / "model.loss.best")[0].encoder.options.cgmlp_conv_kernel == 5


def test_it_exports(shipped, tmp_path):
    pytest.importorskip("onnxruntime")
    model = asrkit.Transcriber.load(shipped / "exp" / "tones" / "model").model
    network = new_model(SMALL, model.description.vocabulary, model.description.input_size).eval()
    recognizer = Recognizer(network, model.recognizer.options)
    assert export_onnx(replace(model, recognizer=recognizer), tmp_path / "a.onnx") < 1e-4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cgmlp_linear_units": 33}, "must be even"),
        ({"merge_conv_kernel": 4}, "must be odd"),
        ({"transformer_normalize_before": False}, "normalize-before: true"),
    ],
)
def test_conflicts_are_refused_up_front(options, message):
    with pytest.raises(UserError, match=message):
        new_model(SMALL | options)
