"""The recipe in ESPnet1's style, outside the checkout, on tones laid out as AN4 is."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.helpers import ROOT
from tests.sound import RATE, SPELLING, say

TRAINING = """
{model-module: conformer, mtlalpha: 1.0, adim: 32, aheads: 2, elayers: 1, eunits: 32, opt: adam,
 frontend-channels: 4, lr: 0.005, batch-size: 6, epochs: 16, patience: 0, num-save-ctc: 0,
 use-cnn-module: true, cnn-module-kernel: 7, cnn-module-norm: layer, threads: 1}
"""


def write_corpus(corpus):
    rng = np.random.default_rng(0)
    (corpus / "etc").mkdir(parents=True)
    (corpus / "wav").mkdir()
    for part, size in (("train", 44), ("test", 8)):
        words = (rng.choice([*SPELLING], rng.integers(2, 5)) for _ in range(size))
        texts = {f"an{n}-{part}{n % 3}-b": " ".join(row) for n, row in enumerate(words)}
        for name, text in texts.items():
            soundfile.write(corpus / "wav" / f"{name}.sph", say(text, rng), RATE, format="NIST")
        lines = (f"<s> {text} </s> ({name})\n" for name, text in texts.items())
        (corpus / "etc" / f"an4_{part}.transcription").write_text("".join(lines))
        (corpus / "etc" / f"an4_{part}.fileids").write_text("".join(f"{name}\n" for name in texts))


@pytest.mark.slow
@pytest.mark.parametrize("units", [["--nbpe", "12"], ["--bpemode", "", "--use-wordlm", "true"]])
def test_it_runs_to_its_score_once_it_is_adopted(tmp_path, units):
    write_corpus(tmp_path / "an4-1")
    with tarfile.open(tmp_path / "an4.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "an4-1", "an4-1")
    recipe, source = tmp_path / "my recipe", ROOT / "egs" / "an4" / "classic"
    for name in ("conf", "local"):
        shutil.copytree(source / name, recipe / name)
    for name in ("utils", "steps"):
        (recipe / name).symlink_to(f"../../../tools/kaldi/egs/wsj/s5/{name}")
    for name in ("run.sh", "cmd.sh"):
        shutil.copy(source / name, recipe)
    (recipe / "path.sh").write_text("KALDI_ROOT=../../../tools/kaldi\n. $KALDI_ROOT/path.sh\n")
    (recipe / "conf" / "train.yaml").write_text(TRAINING)
    (recipe / "conf" / "lm.yaml").write_text("{layer: 1, unit: 8, epoch: 1, threads: 1}")
    environment = {key: value for key, value in os.environ.items() if not key.startswith("ASRKIT")}
    environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    options = ["--data-url", (tmp_path / "an4.tar.gz").as_uri(), "--dev-size", "4", "--nj", "1"]
    options += ["--preprocess-config", "", *units]
    subprocess.run(["asrkit", "adopt", recipe], env=environment, check=True)
    subprocess.run(["./run.sh", *options], cwd=recipe, env=environment, check=True)

    (results,) = recipe.glob("exp/*/results")
    assert json.loads((results / "model.json").read_text())[0] == 83
    assert len([*results.glob("snapshot.ep.*")]) == 16
    assert (results / "model.last3.avg.best").exists()
    assert len((recipe / "data" / "train_sp" / "text").read_text().splitlines()) == 3 * 40
    (score,) = recipe.glob("exp/*/decode_test_*/score.json")
    words = json.loads(score.read_text())["word"]
    assert words["sentences"] == 8 and words["error_rate"] < 30
