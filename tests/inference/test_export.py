import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch

import asrkit
from asrkit.inference import export
from asrkit.inference.recognizer import Recognizer
from asrkit.search.ctc import best_paths
from tests.helpers import TINY, new_model, run
from tests.sound import save_pretrained

onnxruntime = pytest.importorskip("onnxruntime")
RNN = {"model_module": "rnn", "eunits": 8, "eprojs": 8, "elayers": 2, "subsample": "1_2_3"}
RELATIVE = {
    "transformer_encoder_pos_enc_layer_type": "rel_pos",
    "transformer_encoder_selfattn_layer_type": "rel_selfattn",
}


@pytest.fixture
def transcriber(shipped):
    return asrkit.Transcriber.load(shipped / "exp" / "tones" / "model")


def test_the_export_recognises_speech_without_torch(shipped, tones, transcriber, tmp_path):
    run("export", "--model", shipped / "exp" / "tones" / "model", tmp_path / "a.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    tokens = json.loads(session.get_modelmeta().custom_metadata_map["tokens"])
    for name, text in tones.transcripts.items():
        features = transcriber.features(*soundfile.read(tones.audio(name)))
        outputs = session.run(None, {"features": features[None], "lengths": [len(features)]})
        (path,) = best_paths(*map(torch.from_numpy, outputs), blank=0)
        assert [tokens[index] for index in path] == text.split()


@pytest.mark.parametrize(
    "changes",
    [
        RELATIVE | {"rel_pos_type": "legacy", "cnn_module_norm": "batch", "macaron_style": True},
        RELATIVE | {"rel_pos_type": "latest"},
        {"transformer_encoder_pos_enc_layer_type": "rotary"},
        *(RNN | {"etype": kind} for kind in ("blstmp", "vggblstm", "gru")),
    ],
)
def test_other_encoders_export(transcriber, tmp_path, changes):
    model = transcriber.model
    options, description = changes if "etype" in changes else TINY | changes, model.description
    network = new_model(options, description.vocabulary, description.input_size).eval()
    recognizer = Recognizer(network, model.recognizer.options)
    assert export.export_onnx(replace(model, recognizer=recognizer), tmp_path / "a.onnx") < 1e-4


@pytest.mark.parametrize("family", ["wav2vec2", "hubert", "wavlm"])
def test_pretrained_encoders_export(tmp_path, family):
    pytest.importorskip("transformers")
    save_pretrained(tmp_path, family)
    assert export.export_onnx(asrkit.Transcriber.load(tmp_path).model, tmp_path / "a.onnx") < 1e-4


def test_an_export_that_differs_is_not_written(transcriber, tmp_path, monkeypatch):
    def convert_then_drift(network, model, convert=export._convert):
        content = convert(network, model)
        network.ctc.ctc_lo.bias.data[2] += np.float32(1)
        return content

    monkeypatch.setattr(export, "_convert", convert_then_drift)
    with pytest.raises(asrkit.UserError, match="differs from torch"):
        export.export_onnx(transcriber.model, tmp_path / "a.onnx")
    assert not any(tmp_path.iterdir())
