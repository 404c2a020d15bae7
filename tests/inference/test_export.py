import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import soundfile

import asrkit
from asrkit.inference import export
from asrkit.inference.recognizer import Recognizer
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


WITHOUT_TORCH = """
import itertools, json, sys
sys.modules["torch"] = sys.modules["asrkit"] = None  # so that importing either fails
import numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
tokens = json.loads(session.get_modelmeta().custom_metadata_map["tokens"])
for features in numpy.load(sys.argv[2]).values():
    log_probs, _ = session.run(None, {"features": features[None], "lengths": [len(features)]})
    print(*(tokens[i] for i, _ in itertools.groupby(log_probs[0].argmax(axis=1)) if i))
"""


def test_the_export_recognises_features_without_torch(shipped, tones, transcriber, tmp_path):
    run("export", "--model", shipped / "exp" / "tones" / "model", tmp_path / "a.onnx")
    recordings = (soundfile.read(tones.audio(name)) for name in tones.transcripts)
    np.savez(tmp_path / "features.npz", *(transcriber.features(*each) for each in recordings))
    command = [sys.executable, "-c", WITHOUT_TORCH, tmp_path / "a.onnx", tmp_path / "features.npz"]
    said = subprocess.check_output(command, text=True)
    assert said.splitlines() == list(tones.transcripts.values())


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
