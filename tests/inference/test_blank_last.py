"""A packed model whose tokens are in reverse, so that the blank is last and the end is first."""

import json
from itertools import groupby

import numpy as np
import pytest
import soundfile
import torch
from safetensors.torch import load_file

from asrkit import Transcriber
from asrkit.bin.main import main
from asrkit.inference.aligner import Aligner, AlignOptions
from asrkit.stored.pack import WEIGHTS
from tests.helpers import run

BY_TOKEN = ("ctc.", "predictor.embed.", "joint_network.lin_out.")


@pytest.fixture
def reversed_pack(streaming, tmp_path):
    def make(name):
        description = json.loads((streaming(name) / "model.json").read_text())
        description[2]["char_list"].reverse()
        (tmp_path / "model.json").write_text(json.dumps(description))
        weights = load_file(streaming(name) / WEIGHTS)
        flipped = {key: value.flip(0) for key, value in weights.items() if key.startswith(BY_TOKEN)}
        torch.save(weights | flipped, tmp_path / "weights")
        run(
            "pack",
            tmp_path / name,
            "--model",
            tmp_path / "weights",
            "--units=word",
            "--search=greedy",
        )
        return tmp_path / name

    return make


@pytest.fixture
def speech(plain_tones):
    name, text = max(plain_tones.transcripts.items(), key=lambda item: len(item[1]))
    return *soundfile.read(plain_tones.audio(name)), text


@pytest.mark.parametrize("name", ["ctc", "transducer"])
def test_it_gives_the_same_words_and_times(streaming, reversed_pack, speech, name):
    samples, rate, text = speech
    usual, moved = (
        Transcriber.load(folder).transcribe(samples, rate)
        for folder in (streaming(name), reversed_pack(name))
    )
    assert moved.text == text
    assert [(w.start, w.end) for w in moved.words] == [(w.start, w.end) for w in usual.words]


def test_it_aligns_alike(streaming, reversed_pack, speech):
    samples, rate, text = speech
    found = []
    for transcriber in map(Transcriber.load, (streaming("ctc"), reversed_pack("ctc"))):
        aligner = Aligner(transcriber.model.recognizer, AlignOptions())
        found.append(aligner(transcriber.features(samples, rate), {"only": text}))
    assert found[1]["only"] == pytest.approx(found[0]["only"], abs=1e-6)


def test_its_onnx_export_names_the_blank(reversed_pack, speech, tmp_path):
    onnxruntime, (samples, _, text) = pytest.importorskip("onnxruntime"), speech
    run("export", "--model", reversed_pack("ctc"), "--waveforms=true", tmp_path / "a.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    tokens = json.loads(session.get_modelmeta().custom_metadata_map["tokens"])
    given = {"waveforms": samples[None].astype("f"), "lengths": np.array([len(samples)])}
    path = [tokens[index] for index in session.run(None, given)[0][0].argmax(axis=1)]
    assert tokens[-1] == "<blank>"
    assert [token for token, _ in groupby(path) if token != "<blank>"] == text.split()


def test_sherpa_onnx_gives_its_ctcs_words(reversed_pack, plain_tones, tmp_path, capsys):
    pytest.importorskip("sherpa_onnx")
    flags = "--format=sherpa-onnx", "--check-on", plain_tones.directory
    run("export", "--model", reversed_pack("ctc"), *flags, tmp_path / "out")
    assert "differs from asrkit in 0 of" in capsys.readouterr().err


def test_sherpa_onnx_is_refused_its_transducer(reversed_pack, tmp_path, capsys):
    pytest.importorskip("sherpa_onnx")
    model = f"--model={reversed_pack('transducer')}"
    assert main(["export", model, "--format=sherpa-onnx", str(tmp_path / "out")]) == 1
    assert "blank is not token 0" in capsys.readouterr().err
