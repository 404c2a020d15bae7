import importlib
import logging
import os
import shutil
import subprocess
import sys
import tempfile

import hypothesis
import pytest
import torch

from asrkit.report.plots import plot_curves
from tests.helpers import ROOT, TINY, VOCABULARY, Toy, flags, run, write_set
from tests.sound import Tones
from tests.transducers import write_as_transducer

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
hypothesis.settings.load_profile("seeded")
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["ASRKIT_NO_GPU"] = "1"  # a test that wants one says so
# Child processes test this checkout too.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))

AUGMENTATION = """
process:
  - {type: time_stretch, max_change: 0.1}
  - {type: freq_mask, F: 3}
  - {type: time_mask, T: 4}
"""


def _has_room_for_programs(folder):
    found = os.statvfs(folder)
    return found.f_bavail * found.f_frsize > 8e9 and not found.f_flag & os.ST_NOEXEC


def pytest_configure(config):
    """A run in several processes is long enough to gain from tests/warm_start, and from memory."""
    if sys.platform == "linux" and config.getoption("numprocesses", None):
        if os.access("/dev/shm", os.W_OK) and _has_room_for_programs("/dev/shm"):
            os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/dev/shm")  # commands sync every file
        folder = ROOT / "tests" / "warm_start"
        os.environ["PYTHONPATH"] += f"{os.pathsep}{folder}"
        os.environ["WARM_START_SOCKET"] = f"{tempfile.gettempdir()}/asrkit-tests-{os.getpid()}"
        silent = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.Popen([sys.executable, folder / "server.py"], **silent)


@pytest.fixture
def cold_start(monkeypatch):
    """For a test of the process itself: its signals, its memory or what it imports."""
    monkeypatch.delenv("WARM_START_SOCKET", raising=False)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["ASRKIT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _own_log_handlers():
    """A command leaves a handler on the standard error of the test that ran it."""
    yield
    logging.getLogger("asrkit").handlers.clear()
    root = logging.getLogger()
    root.handlers = [each for each in root.handlers if type(each) is not logging.StreamHandler]


@pytest.fixture
def no_plots(monkeypatch):
    """Curves take longer to draw than a toy model takes to train."""
    monkeypatch.setattr(
        "asrkit.commands.training.running.plot_curves", lambda records, directory: None
    )


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    directory = tmp_path_factory.mktemp("toy")
    write_set(directory, "train", 26, seed=1)
    write_set(directory, "dev", 7, seed=2)
    VOCABULARY.write(directory / "dict.txt")
    (directory / "augment.yaml").write_text(AUGMENTATION)
    return Toy(directory)


@pytest.fixture(scope="session")
def trained(toy, tmp_path_factory):
    """A directory with a trained recogniser in asr/ and a language model in lm/."""
    directory = tmp_path_factory.mktemp("trained")
    extras = {"num_save_attention": 1, "num_save_ctc": 1, "tensorboard_dir": directory / "board"}
    with pytest.MonkeyPatch.context() as patch:  # a test may ask for this while it has no_plots
        patch.setattr("asrkit.commands.training.running.plot_curves", plot_curves)
        run(*toy.asr_train(directory / "asr", epochs=25, n_average=3, report_cer=True, **extras))
        run(*toy.lm_train(directory / "lm"))
    return directory


@pytest.fixture(scope="session")
def synthesisers(toy, tmp_path_factory):
    """A directory with a trained TTS in monotonic/, and a barely trained one in tacotron2/."""
    directory = tmp_path_factory.mktemp("synthesisers")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "asrkit.commands.training.running.plot_curves", lambda records, directory: None
        )
        run(*toy.tts_train(directory / "monotonic", "monotonic", epochs=15, lr=0.02))
        run(*toy.tts_train(directory / "tacotron2", "tacotron2", epochs=4, lr=0.02))
    return directory


@pytest.fixture(scope="session")
def tones(tmp_path_factory):
    """A data directory of audio, with dict.txt (characters) and sound.json."""
    tones = Tones.write(tmp_path_factory.mktemp("tones"), 32)
    run("dict", tones / "text", tones / "dict.txt")
    run("data2json", "--sound", tones.directory, tones / "dict.txt", tones / "sound.json")
    return tones


@pytest.fixture(scope="session")
def shipped(tones, tmp_path_factory):
    """A recipe's files for the tones, in word units, up to a packed model in exp/tones/model."""
    root = tmp_path_factory.mktemp("shipped")
    experiment, data = root / "exp" / "tones", root / "data" / "dev"
    shutil.copytree(tones.directory, data, ignore=shutil.ignore_patterns("*.wav"))
    (root / "fbank.conf").write_text("--num-mel-bins=16\n")
    (root / "decode.yaml").write_text("{beam-size: 3, ctc-weight: 0.8, batchsize: 4}")
    units, dictionary, listing = "--units=word", root / "dict.txt", root / "data.json"
    run("fbank", "--config", root / "fbank.conf", data, root / "fbank")
    run("cmvn", root / "fbank" / "feats.scp", root / "cmvn.ark")
    run("dump", root / "fbank" / "feats.scp", root / "cmvn.ark", root / "dump")
    run("dict", units, data / "text", dictionary)
    run("data2json", units, "--feat", root / "dump" / "feats.scp", data, dictionary, listing)
    run("tokenize", units, data / "text", root / "lm.txt")
    common = {"dict": dictionary, "patience": 0, "threads": 1, "opt": "adam", "lr": 0.01}
    lm = {"train_label": root / "lm.txt", "valid_label": root / "lm.txt", "outdir": root / "lm"}
    asr = {"train_json": listing, "valid_json": listing, "outdir": experiment / "results"}
    asr |= {"batch_size": 4, "epochs": 15, "mtlalpha": 0.9, "num_save_attention": 0}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "asrkit.commands.training.running.plot_curves", lambda records, directory: None
        )
        run("lm-train", *flags(common | lm | {"layer": 1, "unit": 8, "epoch": 1}))
        run("asr-train", *flags(common | TINY | asr | {"num_save_ctc": 0}))
    decoding = ["--config", root / "decode.yaml", "--rnnlm", root / "lm" / "rnnlm.model.best"]
    decoding += ["--model", experiment / "results" / "model.loss.best"]
    decoded = experiment / "decode_dev_model.loss.best_decode_lm"
    decoding += [units, "--fbank-config", root / "fbank.conf", "--cmvn", root / "cmvn.ark"]
    decoding += ["--train-json", listing]
    run("decode", "--audio", data, listing, decoded, "--", *decoding)
    run("pack", experiment / "model", *decoding, "--scores", decoded)
    return root


@pytest.fixture(scope="session")
def plain_tones(tmp_path_factory):
    """No tone comes twice in an utterance, which the transducer of `streaming` could not say."""
    return Tones.write(tmp_path_factory.mktemp("plain_tones"), 32, repeats=False)


@pytest.fixture(scope="session")
def streaming(plain_tones, tmp_path_factory):
    """Gives the pack of a ctc or a transducer model of the tones, which was trained in chunks."""
    root, tones = tmp_path_factory.mktemp("streaming"), plain_tones
    (root / "fbank.conf").write_text("--num-mel-bins=16\n")
    (root / "augment.yaml").write_text(
        "process: [{type: pad, probability: 0.7, silent_share: 0.5}, {type: floor, floor: -1.5}]"
    )
    run("fbank", "--config", root / "fbank.conf", tones.directory, root / "fbank")
    run("cmvn", root / "fbank" / "feats.scp", root / "cmvn.ark")
    run("dict", "--units=word", tones / "text", root / "dict.txt")
    run(
        "data2json",
        "--units=word",
        "--sound=true",
        tones.directory,
        root / "dict.txt",
        root / "data.json",
    )
    options = {
        "train_json": root / "data.json",
        "valid_json": root / "data.json",
        "dict": root / "dict.txt",
    }
    options |= {
        "cmvn": root / "cmvn.ark",
        "fbank_conf": root / "fbank.conf",
        "preprocess_conf": root / "augment.yaml",
    }
    options |= {
        "opt": "adam",
        "lr": 0.01,
        "lr_schedule": "cosine",
        "epochs": 30,
        "batch_size": 4,
        "patience": 0,
    }
    options |= {
        "chunk_sizes": "4,4,0",
        "left_context": 4,
        "threads": 1,
        "num_save_attention": 0,
        "num_save_ctc": 0,
    }
    options["transformer_encoder_pos_enc_layer_type"] = "rotary"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "asrkit.commands.training.running.plot_curves", lambda records, directory: None
        )
        run("asr-train", *flags(TINY | options | {"mtlalpha": 1, "outdir": root / "ctc"}))
    write_as_transducer(root / "ctc" / "model.loss.best", root / "transducer" / "model.loss.best")
    for name in ("ctc", "transducer"):
        weights = root / name / "model.loss.best"
        run("pack", root / name / "model", "--units=word", "--search=greedy", "--model", weights)
    return lambda name: root / name / "model"


@pytest.fixture(scope="session")
def shared():
    """Corpora and reference files that are kept beside the checkout, not in it."""
    directory = ROOT.parent / "shared"
    if not (directory / "corpora").is_dir():
        pytest.skip("needs the corpora and reference files in ../shared")
    return directory


@pytest.fixture(scope="session")
def peer():
    """Gives the full path of one of Kaldi's, SCTK's or KenLM's programs."""

    def find(name):
        path = ROOT / "tools" / "peers" / "bin" / name
        if not path.exists():
            missing = pytest.fail if os.environ.get("CI") else pytest.skip
            missing(f"needs {name}, which tools/install_peers.sh installs")
        return path

    return find


@pytest.fixture(scope="session")
def espeak():
    if not shutil.which("espeak-ng"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the program espeak-ng")


@pytest.fixture
def kenlm(peer, monkeypatch):
    """KenLM's Python module, which is built with its programs."""
    monkeypatch.syspath_prepend(peer("lmplz").parents[1] / "python")
    return importlib.import_module("kenlm")
