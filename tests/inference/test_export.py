import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import soundfile

import asrkit
from asrkit.data.batch import pad_matrices
from asrkit.features.cmvn import Cmvn
from asrkit.features.fbank import FbankOptions
from asrkit.features.pipeline import FeaturePipeline
from asrkit.features.preprocess import Preprocess
from asrkit.features.transforms import TRANSFORMS
from asrkit.inference import export
from asrkit.inference.front_ends import FromWaveforms
from asrkit.inference.onnx_graphs import traced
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
    recognizer = Recognizer(network, model.options)
    assert export.export_onnx(replace(model, recognizer=recognizer), tmp_path / "a.onnx") < 1e-4


@pytest.mark.parametrize("family", ["wav2vec2", "hubert", "wavlm"])
def test_pretrained_encoders_export(tmp_path, family):
    pytest.importorskip("transformers")
    save_pretrained(tmp_path, family)
    model, waveforms = asrkit.Transcriber.load(tmp_path).model, family == "hubert"
    assert export.export_onnx(model, tmp_path / "a.onnx", waveforms) < 1e-4


FROM_WAVEFORMS = """
import itertools, json, sys, wave
sys.modules["torch"] = sys.modules["asrkit"] = None
import numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
tokens = json.loads(session.get_modelmeta().custom_metadata_map["tokens"])
for path in sys.argv[2:]:
    samples = numpy.frombuffer(wave.open(path).readframes(-1), "<i2") / numpy.float32(32768)
    log_probs, _ = session.run(None, {"waveforms": samples[None], "lengths": [len(samples)]})
    print(*(tokens[i] for i, _ in itertools.groupby(log_probs[0].argmax(axis=1)) if i))
"""


@pytest.mark.parametrize("int8", [False, True])
def test_an_export_for_waveforms_needs_only_numpy(shipped, tones, tmp_path, int8):
    path, model = tmp_path / "a.onnx", shipped / "exp" / "tones" / "model"
    run("export", "--model", model, "--waveforms=true", f"--int8={int8}", path)
    command = [sys.executable, "-c", FROM_WAVEFORMS, path, *map(tones.audio, tones.transcripts)]
    assert subprocess.check_output(command, text=True).splitlines() == [*tones.transcripts.values()]
    assert (b"MatMulInteger" in path.read_bytes()) == int8


@pytest.mark.parametrize("name", [n for n, kind in TRANSFORMS.items() if not kind.training_only])
@pytest.mark.parametrize(
    "fbank", [{}, {"sample_frequency": 8000, "window_type": "hamming", "remove_dc_offset": False}]
)
def test_a_graphs_features_are_the_models_own(tones, name, fbank):
    pipeline = FeaturePipeline(
        FbankOptions(num_mel_bins=20, **fbank), Cmvn(np.full(20, 14), np.full(20, 3))
    )
    preprocess = Preprocess.from_stored(
        [{"type": name, **({"norm_vars": True} if "cmvn" in name else {})}], ""
    )
    sounds = [soundfile.read(tones.audio(n), dtype="float32")[0] + 0.01 for n in ("s0-00", "s1-01")]
    sounds[1] = sounds[1][:6000]
    axes, example = {"x": {0: "rows", 1: "time"}, "n": {0: "rows"}}, pad_matrices([sounds[1][:999]])
    outputs = {"y": {0: "rows", 1: "frames"}, "m": {0: "rows"}}
    graph = traced(FromWaveforms(pipeline, preprocess), example, axes, outputs, {})
    feeds = dict(zip(axes, map(np.asarray, pad_matrices(sounds)), strict=True))
    found, lengths = onnxruntime.InferenceSession(graph).run(None, feeds)
    for sound, features, length in zip(sounds, found, lengths, strict=True):
        np.testing.assert_allclose(features[:length], preprocess(pipeline(sound), None), atol=2e-3)


def test_an_export_that_differs_is_not_written(transcriber, tmp_path, monkeypatch):
    def convert_then_drift(network, *others, convert=export.traced):
        content = convert(network, *others)
        network.head.ctc_lo.bias.data[2] += np.float32(1)
        return content

    monkeypatch.setattr(export, "traced", convert_then_drift)
    with pytest.raises(asrkit.UserError, match="differs from torch"):
        export.export_onnx(transcriber.model, tmp_path / "a.onnx")
    assert not any(tmp_path.iterdir())
