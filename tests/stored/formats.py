"""asrkit's own stored formats: today's version of each, and what it means to open one whole.

fixtures/<format>.v<version>/ holds what an earlier release wrote, and in expected.json what that
release got from it. Those files never change: if one stops opening, users' files have too.
"""

import json
import os
import shutil
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import kaldiio
import numpy as np
import pytest
import soundfile

from asrkit import Transcriber, asr_updater
from asrkit.compat import chainer as chainer_updater
from asrkit.formats.tables import read_table
from asrkit.inference import export
from asrkit.provenance.authorship import Authorship
from asrkit.provenance.ledger import Ledger
from asrkit.stored import drafts, journal, made_from, model_json, normalization, pack, scores
from asrkit.text.normalize import Normalization
from asrkit.training import snapshots
from asrkit.weights import vocoder
from tests.helpers import read_log, run

FIXTURES = Path(__file__).with_name("fixtures")
EXPECTED = "expected.json"


@contextmanager
def working_in(directory):
    """The fixtures name each other by relative paths, and so hold none of any machine."""
    shutil.copytree(FIXTURES / "inputs", directory / "inputs")
    before = Path.cwd()
    os.chdir(directory)
    try:
        yield
    finally:
        os.chdir(before)


def resume_training():
    """From within an epoch, so that every part of the state shows in the log."""
    logs = {}
    for name in ("asr", "lm"):
        (snapshot,) = Path(name).glob("snapshot.*")
        run(f"{name}-train", "--config", f"{name}.yaml", "--resume", snapshot)
        logs[name] = [
            {key: value for key, value in record.items() if key != "elapsed_time"}
            for record in read_log(Path(name))
        ]
    return logs


def recognise(model, lm, *more):
    files = ["--recog-json", "inputs/data.json", "--result-label", "result.json", *more]
    run("asr-recog", "--config", "inputs/decode.yaml", "--model", model, "--rnnlm", lm, *files)
    results = json.loads(Path("result.json").read_text(encoding="utf-8"))["utts"]
    best = {name: result["output"][0] for name, result in results.items()}
    return {name: [row["rec_token"], row["score"]] for name, row in best.items()}


def recognise_and_synthesise():
    speaking = ["--model", "tts/model.loss.best", "--json", "inputs/data.json", "--voice", "own"]
    run("tts-decode", *speaking, "--out", "said/feats", "--num-save-examples=0", "--temperature=0")
    return {
        "recognised": recognise("asr/model.loss.best", "lm/rnnlm.model.best"),
        "said": {name: [len(x), float(x.std())] for name, x in kaldiio.load_ark("said/feats.ark")},
    }


def transcribe():
    names = {"--word-ngram": pack.WORD_NGRAM, "--word-list": pack.WORD_LIST}
    words = [f"{flag}=model/{name}" for flag, name in names.items() if Path("model", name).exists()]
    transcript = Transcriber.load("model").transcribe("inputs/speech.flac")
    return {
        "text": transcript.text,
        "words": [[word.start, word.end, word.confidence] for word in transcript.words],
        # Only scores show whether the language model is what it was.
        "recognised": recognise("model/model.safetensors", "model/lm/model.safetensors", *words),
    }


def run_exported_graph():
    """asrkit reads no export, so what must last is how a program feeds one that it has."""
    import onnxruntime

    session = onnxruntime.InferenceSession("model.onnx")
    given, rate = soundfile.read("inputs/speech.flac", dtype="float32")
    if (name := session.get_inputs()[0].name) == "features":
        given = Transcriber.load("model").features(given, rate)
    inputs = {name: given[None], "lengths": np.array([len(given)])}
    log_probs, lengths = session.run(["log_probs", "output_lengths"], inputs)
    notes = session.get_modelmeta().custom_metadata_map
    return {
        "metadata": {key: json.loads(value) for key, value in notes.items()},
        "lengths": lengths.tolist(),
        "blank": np.exp(log_probs[0, :, 0]).tolist(),
    }


def resume_in_chainer():
    import chainer

    updater = asr_updater(["--config", "asr.yaml"])
    trainer = chainer.training.Trainer(updater, (3, "epoch"), out="asr")
    chainer.serializers.load_npz("trainer.npz", trainer)
    losses = {}

    def note_loss(trainer):
        losses[str(updater.iteration)] = trainer.observation["main/loss"]

    trainer.extend(note_loss, trigger=(1, "iteration"))
    trainer.run()
    return losses


def normalize_alike():
    normalize = Normalization.of_directory(Path())
    more = " IŞIK e\u0301" * (not normalize.nfc) + " 21" * ("numbers" in normalize.steps)
    return normalize("Ｙes, PLEASE! [noise]" + more)


def read_scores():
    run("results", ".")
    return scores.read_scores(Path())


def find_what_is_stale():
    Path("text").write_text("one A B\n")
    found = Ledger().stale([made_from.Source("dict", Path("dict.txt"))])
    return [str(stale) for stale in found]


def tell_who_wrote():
    Path("data/text").write_text("one D\n")
    authors = {name: Authorship().of(Path("data", name).resolve()) for name in ("text", "utt2spk")}
    return {name: [author.command, author.is_untouched] for name, author in authors.items()}


def rebuild_speech():
    Path("real").mkdir()
    Path("real/wav.scp").write_text("one inputs/speech.flac\n")
    run("vocode", "--model", "vocoder/model.loss.best", "real", "rebuilt")
    samples = soundfile.read("rebuilt/audio/one.flac")[0]
    return {"length": len(samples), "samples": (10 * samples[1000::400]).tolist()}


def import_corrections():
    run("data", "import", "rounds", "data")
    return [[*read_table(Path("data", name)).values()] for name in ("segments", "text")]


class Format(NamedTuple):
    version: int
    open: Callable[[], object]  # the fixture in the working directory


FORMATS = {
    "model": Format(model_json.FORMAT_VERSION, recognise_and_synthesise),
    "snapshot": Format(snapshots.FORMAT_VERSION, resume_training),
    "pack": Format(pack.FORMAT_VERSION, transcribe),
    "onnx": Format(export.FORMAT_VERSION, run_exported_graph),
    "chainer": Format(chainer_updater.FORMAT_VERSION, resume_in_chainer),
    "normalization": Format(normalization.FORMAT_VERSION, normalize_alike),
    "score": Format(scores.FORMAT_VERSION, read_scores),
    "vocoder": Format(vocoder.FORMAT_VERSION, rebuild_speech),
    "made_from": Format(made_from.FORMAT_VERSION, find_what_is_stale),
    "journal": Format(journal.FORMAT_VERSION, tell_who_wrote),
    "drafts": Format(drafts.FORMAT_VERSION, import_corrections),
}


def assert_opens_as_it_did(fixture, scratch):
    with working_in(shutil.copytree(fixture, scratch / fixture.name)):
        found = FORMATS[fixture.stem].open()
    assert_still_holds(json.loads((fixture / EXPECTED).read_text(encoding="utf-8")), found)


def assert_still_holds(expected, found, where="result"):
    """Keys may have been added, and another CPU or kernel may round differently."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_still_holds(value, found[key], f"{where}[{key!r}]")
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(expected, found, strict=True)):
            assert_still_holds(*pair, f"{where}[{index}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=2e-3, abs=2e-3), where
    else:
        assert found == expected, where
