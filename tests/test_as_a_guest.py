"""The library in another program: threads may share it, and the process stays as it was."""

import ctypes
import gc
import logging
import os
import random
import shutil
import signal
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from asrkit import Transcriber, asr_updater
from asrkit.inference.aligner import Aligner, AlignOptions
from asrkit.inference.recognizer import Recognizer
from asrkit.machine import onednn
from asrkit.models.size import build_within_limits
from asrkit.search.options import DecodeOptions
from asrkit.weights.files import load_weights
from tests.helpers import BINS, assert_identical, run, tiny_model
from tests.sound import RATE, save_pretrained, say
from tests.whisper import save_whisper

transformers = pytest.importorskip("transformers")
hub = pytest.importorskip("huggingface_hub.utils")
TEXTS = ["A B", "C", "D A C", "B D", "A", "C B A D", "D C", "B"]
SPEECH = [say(text, np.random.default_rng(0)) for text in TEXTS]
FAMILIES = ["hybrid", "ctc", "transducer", "wav2vec2", "whisper"]


def settings():
    products = getattr(torch.backends.mkldnn, "matmul", None)
    return {
        "precision": products and products.fp32_precision,
        "TF32": torch.backends.cuda.matmul.allow_tf32,
        "default type": torch.get_default_dtype(),
        "threads": torch.get_num_threads(),
        "denormals": sys.float_info.min / 2 > 0,
        "initialisers": [*vars(torch.nn.init).values()],
        "modules": torch.nn.Module.register_parameter,
        "module hooks": [*torch.nn.modules.module._global_parameter_registration_hooks],
        "safe globals": torch.serialization.get_safe_globals(),
        "gc": (gc.isenabled(), gc.get_threshold()),
        "environment": dict(os.environ._data),
        "warnings": [*warnings.filters],
        "logging": [logging.getLogger(name).level for name in (None, "asrkit", "transformers")],
        "bars": (hub.are_progress_bars_disabled(), transformers.logging.is_progress_bar_enabled()),
        "signals": signal.getsignal(signal.SIGINT),
    }


def random_state():
    return {
        "torch's generator": torch.get_rng_state().numpy().tobytes(),
        "NumPy's generator": np.random.get_state()[1].tobytes(),
        "Python's generator": random.getstate(),
    }


@pytest.fixture
def untouched(monkeypatch):
    """Requires that no state of the process differs at the end, nor at moments on the way."""

    @contextmanager
    def untouched(may_borrow_generators=False):
        # Undo what commands have done to this process.
        torch.set_flush_denormal(False)
        transformers.logging.set_verbosity_warning()
        transformers.logging.enable_progress_bar()
        libc = SimpleNamespace(mallopt=lambda *_: changed.add("the allocator"))
        monkeypatch.setattr(ctypes, "CDLL", lambda *_: libc)
        before, changed, events = settings() | random_state(), set(), count()

        def look(state):
            changed.update(name for name, value in state.items() if value != before[name])

        def sometimes(_frame, event, _):
            if event == "c_call" and next(events) % 97 == 0:
                look(settings() if may_borrow_generators else settings() | random_state())

        sys.setprofile(sometimes)
        try:
            yield
        finally:
            sys.setprofile(None)
        look(settings() | random_state())
        assert not changed

    return untouched


@pytest.fixture(autouse=True)
def _with_onednn_in_every_layer(monkeypatch):
    monkeypatch.setattr(onednn, "_IS_FASTER", torch.backends.mkldnn.is_available())
    monkeypatch.setattr("asrkit.models.linear._MIN_IN_DECODING", 1)


@pytest.fixture(scope="module")
def load(shipped, streaming, tmp_path_factory):
    """Each family, with hot words. The hybrid has a neural and an n-gram LM too."""
    root = tmp_path_factory.mktemp("models")
    (root / "hot.txt").write_text("A B\nD\n")
    save_pretrained(root / "wav2vec2")
    weights = save_whisper(root / "whisper").state_dict()
    (root / "whisper" / "model.safetensors").unlink()
    torch.save(weights, root / "whisper" / "pytorch_model.bin")
    run("ngram", shipped / "lm.txt", root / "lm.arpa")
    model = shipped / "exp" / "tones" / "results" / "model.loss.best"
    lms = "--rnnlm", shipped / "lm" / "rnnlm.model.best", "--ngram-model", root / "lm.arpa"
    features = "--fbank-config", shipped / "fbank.conf", "--cmvn", shipped / "cmvn.ark"
    decoding = "--config", shipped / "decode.yaml", "--model", model, *lms
    run("pack", root / "hybrid", "--units=word", *decoding, *features)
    for name in ("ctc", "transducer"):
        shutil.copytree(streaming(name), root / name)
    return lambda family: Transcriber.load(root / family, hot_words=root / "hot.txt")


@pytest.fixture(autouse=True)
def _whisper_hears_tones(monkeypatch):
    monkeypatch.setattr("asrkit.features.segmentation.is_spoken", lambda probabilities: True)


def in_eight_threads(work, inputs):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as threads:
            return [*threads.map(work, inputs)]
    finally:
        sys.setswitchinterval(interval)


def streamed(transcriber, samples):
    stream = transcriber.stream(RATE)
    results = [result for part in np.array_split(samples, 9) for result in stream.feed(part)]
    return results + stream.finish()


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_eight_threads_get_the_transcripts_of_one(load, family):
    alone, shared = load(family), load(family)
    expected = [alone.transcribe(samples, RATE) for samples in SPEECH]
    assert len({transcript.text for transcript in expected}) > 1
    before = settings() | random_state()
    found = in_eight_threads(lambda samples: shared.transcribe(samples, RATE), 2 * SPEECH)
    assert found == 2 * expected and settings() | random_state() == before


@pytest.mark.parametrize("family", ["ctc", "transducer"])
def test_eight_streams_get_the_results_of_one(load, family):
    alone, shared = load(family), load(family)
    expected = [streamed(alone, samples) for samples in SPEECH]
    assert all(expected)
    assert in_eight_threads(lambda samples: streamed(shared, samples), SPEECH) == expected


@pytest.mark.slow
def test_threads_may_load_at_once(load):
    def heard(family):
        return load(family).transcribe(SPEECH[0], RATE)

    expected, before = [*map(heard, FAMILIES)], settings() | random_state()
    assert in_eight_threads(heard, 2 * FAMILIES) == 2 * expected
    assert settings() | random_state() == before


@pytest.mark.parametrize("family", FAMILIES)
def test_loading_and_transcribing_change_nothing(load, untouched, family):
    load(family)  # other libraries add warnings filters when they are first imported
    with untouched():
        transcriber = load(family)
        transcriber.transcribe(SPEECH[0], RATE)
        if family in ("ctc", "transducer"):
            streamed(transcriber, SPEECH[0])


def test_aligning_changes_nothing(untouched):
    aligner = Aligner(Recognizer(tiny_model().eval(), DecodeOptions()), AlignOptions())
    features = torch.randn(200, BINS).numpy()
    with untouched():
        assert aligner(features, {"first": "a b"})


def test_the_limit_on_a_model_does_not_count_another_threads(monkeypatch):
    monkeypatch.setattr("asrkit.models.size.MAX_PARAMETERS", 100)
    monkeypatch.setattr("asrkit.models.size._BUILT_UNCOUNTED", 100)

    def build():
        assert in_eight_threads(lambda width: torch.nn.Linear(width, width), [50])
        return torch.nn.Linear(5, 5)

    assert build_within_limits(build).in_features == 5


def test_the_updater_trains_as_the_command_does_and_changes_nothing(
    toy, tmp_path, untouched, monkeypatch, no_plots
):
    options = {"dropout_rate": 0.1, "accum_grad": 4, "epochs": 1}
    run(*toy.asr_train(tmp_path / "command", **options))
    monkeypatch.setitem(sys.modules, "chainer", SimpleNamespace(report=lambda values: None))
    with untouched(may_borrow_generators=True):
        updater = asr_updater(toy.asr_train(tmp_path / "library", **options)[1:])
        while updater.epoch < 1:
            updater.update()
    expected = load_weights(tmp_path / "command" / "snapshot.ep.1")
    assert_identical(updater.updater.model.state_dict(), expected)
