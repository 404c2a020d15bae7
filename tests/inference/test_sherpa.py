"""Exports for sherpa-onnx, in the real one."""

import subprocess
import sys
from dataclasses import replace

import pytest
import soundfile

from asrkit import Transcriber, UserError
from asrkit.inference.sherpa import export
from tests.helpers import run

pytest.importorskip("sherpa_onnx")

# All the recordings are one batch, as in its servers.
WITHOUT_TORCH = """
import pathlib, sys, wave
sys.modules["torch"] = sys.modules["asrkit"] = None
import numpy, sherpa_onnx
folder, kind, factory, *paths = sys.argv[1:]
files = {path.stem: str(path) for path in pathlib.Path(folder).glob("[!.]*")}
recognizer = getattr(getattr(sherpa_onnx, kind), factory)(**files)
streams = [recognizer.create_stream() for _ in paths]
for stream, path in zip(streams, paths):
    stream.accept_waveform(16000, numpy.frombuffer(wave.open(path).readframes(-1), "<i2") / 32768)
if kind == "OfflineRecognizer":
    recognizer.decode_streams(streams)
    print(*(stream.result.text.strip() for stream in streams), sep="\\n")
else:
    for stream in streams:
        stream.accept_waveform(16000, numpy.zeros(8000))
        stream.input_finished()
    while ready := [stream for stream in streams if recognizer.is_ready(stream)]:
        recognizer.decode_streams(ready)
    print(*(recognizer.get_result(stream).strip() for stream in streams), sep="\\n")
"""


@pytest.mark.parametrize(
    ("name", "flags", "kind", "factory"),
    [
        ("ctc", ["--chunk-size=0", "--int8=true"], "OfflineRecognizer", "from_zipformer_ctc"),
        ("ctc", [], "OnlineRecognizer", "from_zipformer2_ctc"),
        ("transducer", ["--chunk-size=0"], "OfflineRecognizer", "from_transducer"),
        ("transducer", ["--int8=true"], "OnlineRecognizer", "from_transducer"),
    ],
)
def test_it_recognises_with_neither_torch_nor_asrkit(
    streaming, plain_tones, tmp_path, name, flags, kind, factory
):
    flags = [*flags, "--check-on", plain_tones.directory]
    run("export", "--model", streaming(name), "--format=sherpa-onnx", *flags, tmp_path)
    command = [sys.executable, "-c", WITHOUT_TORCH, tmp_path, kind, factory]
    said = subprocess.check_output(
        [*command, *map(plain_tones.audio, plain_tones.transcripts)], text=True
    )
    assert said.splitlines() == [*plain_tones.transcripts.values()]


def test_filterbanks_that_it_cannot_give_are_refused(streaming, tmp_path):
    model = Transcriber.load(streaming("ctc")).model
    pipeline = model.description.feature_pipeline
    pipeline = replace(pipeline, options=replace(pipeline.options, sample_frequency=48000))
    model = replace(model, description=replace(model.description, feature_pipeline=pipeline))
    with pytest.raises(UserError, match=r"deviations from the model's own\. Train it with"):
        export.export_for_sherpa(model, tmp_path, False, False, [])


@pytest.mark.parametrize("has_speech", [False, True])
def test_an_export_that_says_other_words_is_not_written(
    streaming, plain_tones, tmp_path, monkeypatch, has_speech
):
    model, table = Transcriber.load(streaming("ctc")).model, export._token_table
    speech = [
        soundfile.read(plain_tones.audio(n), dtype="float32")[0] for n in plain_tones.transcripts
    ] * has_speech
    model.network.ctc.ctc_lo.bias.data[0] -= 10 * (not has_speech)  # it then hears babble
    export.export_for_sherpa(model, tmp_path / "right", True, False, speech)
    monkeypatch.setattr(export, "_token_table", lambda m: table(m).replace("▁", "▁XY"))
    with pytest.raises(UserError, match="nothing was written"):
        export.export_for_sherpa(model, tmp_path / "wrong", True, False, speech)
    assert not (tmp_path / "wrong").exists()
