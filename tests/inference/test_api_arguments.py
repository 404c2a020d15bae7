"""What programs hand to a Transcriber."""

import io

import numpy as np
import pytest
import soundfile
import torch

from asrkit import Transcriber, UserError
from tests.media import RATE, Sound, film


def test_an_argument_of_a_wrong_type_is_named(shipped, tones):
    model, file, samples = shipped / "exp/tones/model", tones.audio("s0-00"), np.zeros(RATE)
    transcriber = Transcriber.load(model)
    for call, cause in (
        (lambda: transcriber.transcribe(bytes(640), RATE), "not bytes"),
        (lambda: transcriber.transcribe([0.0] * 320, RATE), "not list"),
        (lambda: transcriber.transcribe(torch.zeros(2, 320), RATE), "one row"),
        (lambda: transcriber.transcribe_all(file), "a list of recordings is needed"),
        (lambda: transcriber.encode(samples, RATE), "a list of recordings is needed"),
        (lambda: transcriber.encode([np.zeros(121 * RATE)], RATE), "longer than the 120 s"),
        (lambda: Transcriber.load(model, beam_sise=3), "Did you mean 'beam-size'"),
        (lambda: Transcriber.load(model, beam_size=0), "--beam-size: must be at least 1"),
        (lambda: Transcriber.load(model, dtype="int4"), "choose from float32"),
        (lambda: Transcriber.load(model, cmvn="cmvn.ark"), "--cmvn is for a checkpoint"),
        (lambda: transcriber.transcribe(io.BytesIO()), "not BytesIO"),
        (lambda: transcriber.transcribe(None), "not NoneType"),
        (lambda: transcriber.transcribe(samples, "16000"), "a sample rate must be a number"),
        (lambda: transcriber.transcribe(file, channel="left"), "a channel must be a whole number"),
        (lambda: transcriber.features([0.0] * 320, RATE), "not list"),
        (lambda: transcriber.stream(RATE, endpoint_seconds="long"), "endpoint.seconds"),
        (lambda: Transcriber.load(None), "model must be a path, not NoneType"),
        (lambda: Transcriber.load(model, hot_words=["Quilter"]), "hot_words must be a path"),
        (lambda: Transcriber.load(model, "gpu"), "'gpu' is no device"),
        (lambda: Transcriber.load(model, "xpu:9"), "torch cannot use xpu:9 here"),
        (lambda: transcriber.transcribe_all(np.zeros((RATE, 2)), RATE), "not one array of"),
        (lambda: transcriber.transcribe_all([file, samples + np.nan], RATE), "recording 1: holds"),
    ):
        with pytest.raises(UserError, match=cause):
            call()


def test_a_videos_track_is_chosen(shipped, tones, tmp_path):
    transcriber = Transcriber.load(shipped / "exp/tones/model")
    samples = soundfile.read(file := tones.audio("s0-00"), dtype="float32")[0]
    path = film(tmp_path / "a", [Sound(0 * samples, "ger"), Sound(samples, "eng")], codec="flac")
    with pytest.raises(UserError, match=r"0 \(ger\) and 1 \(eng\)"):
        transcriber.transcribe(path)
    heard = [transcriber.transcribe(path, audio_track=each).text for each in (0, 1, "en")]
    assert heard == ["", *[transcriber.transcribe(file).text] * 2] and heard[1]
