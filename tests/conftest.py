import logging
import os

import hypothesis
import pytest
import torch

from tests.helpers import ROOT, VOCABULARY, Toy, run, write_set
from tests.sound import Tones

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
hypothesis.settings.load_profile("seeded")
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["PYTHONPATH"] = str(ROOT)  # child processes test this checkout too

AUGMENTATION = """
process:
  - {type: time_stretch, max_change: 0.1}
  - {type: freq_mask, F: 3}
  - {type: time_mask, T: 4}
"""


@pytest.fixture(autouse=True)
def _own_log_handlers():
    """A command leaves a handler on the standard error of the test that ran it."""
    yield
    logging.getLogger("asrkit").handlers.clear()


@pytest.fixture
def no_plots(monkeypatch):
    """Curves take longer to draw than a toy model takes to train."""
    monkeypatch.setattr("asrkit.bin.training.plot_curves", lambda records, directory: None)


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
    run(*toy.asr_train(directory / "asr", epochs=25, n_average=3, report_cer=True, **extras))
    run(*toy.lm_train(directory / "lm"))
    return directory


@pytest.fixture(scope="session")
def synthesisers(toy, tmp_path_factory):
    """A directory with a trained TTS in monotonic/, and a barely trained one in tacotron2/."""
    directory = tmp_path_factory.mktemp("synthesisers")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("asrkit.bin.training.plot_curves", lambda records, directory: None)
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
def shared():
    """Corpora and reference files that are kept beside the checkout, not in it."""
    directory = ROOT.parent / "shared"
    if not (directory / "corpora").is_dir():
        pytest.skip("needs the corpora and reference files in ../shared")
    return directory


@pytest.fixture(scope="session")
def peer():
    """Gives the full path of one of Kaldi's or SCTK's programs."""

    def find(name):
        path = ROOT / "tools" / "peers" / "bin" / name
        if not path.exists():
            missing = pytest.fail if os.environ.get("CI") else pytest.skip
            missing(f"needs {name}, which tools/install_peers.sh installs")
        return path

    return find
