"""A recipe on telephone speech, with noise as augmentation."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from asrkit.formats.ark import read_matrix
from asrkit.formats.tables import read_table
from tests.helpers import run
from tests.sound import save_pretrained

pytestmark = pytest.mark.slow
TRAINING = "{mtlalpha: 1, epochs: 1, batch-size: 32, num-save-ctc: 0, threads: 1%s}"
TINY = ", model-module: transformer, adim: 8, aheads: 2, elayers: 1, eunits: 8"


@pytest.mark.parametrize("pretrained", [False, True])
def test_training_gets_the_noise_and_the_bandwidth(tones, tmp_path, pretrained):
    run("new", recipe := tmp_path / "recipe")
    narrow = tones.copy_through([8000], tmp_path / "narrow")
    dev = tones.copy_through([], tmp_path / "wide")
    (recipe / "conf").mkdir(exist_ok=True)
    (recipe / "conf/fbank.conf").write_text("--sample-frequency=16000\n--num-mel-bins=12\n")
    (recipe / "conf/specaug.yaml").write_text("process: [{type: noise}]")
    (recipe / "tiny.yaml").write_text(TRAINING % ("" if pretrained else TINY))
    flags = ["--data", narrow, "--dev-data", dev, "--stop-stage", 4, "--nj", 1]
    flags += ["--test-data", tones.copy_through([24000], tmp_path / "test")]
    flags += ["--train-config", recipe / "tiny.yaml", "--use-lm", "false", "--tag", "asr"]
    if pretrained:
        pytest.importorskip("transformers")
        save_pretrained(tmp_path / "source")
        flags += ["--pretrained", tmp_path / "source"]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run([recipe / "run.sh", *map(str, flags)], env=environment, check=True)

    stored = json.loads((recipe / "exp/asr/results/model.json").read_text())[2]
    assert stored["bandwidth"] == 4000 and stored["preprocess_conf"].endswith("conf/specaug.yaml")
    if not pretrained:
        train, held_out = (
            read_matrix(min(read_table(recipe / "fbank" / name / "feats.scp").items())[1])
            for name in ("train", "dev")
        )
        assert np.allclose(train, held_out, atol=0.01)
