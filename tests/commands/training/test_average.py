import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from asrkit.files import write_json
from asrkit.weights.files import load, save
from tests.helpers import ROOT, run


@pytest.mark.parametrize(
    ("term", "flags", "epoch"),
    [
        ("loss_ctc", [], 3),
        ("loss_ctc", ["--max-epoch=2"], 2),
        ("loss_ctc", ["--metric=perplexity"], 1),
        ("loss_lm", [], 1),
    ],
)
def test_the_best_are_by_accuracy_but_for_a_language_model(tmp_path, term, flags, epoch):
    keys = [f"validation/main/{name}" for name in ("acc", "loss", term)]
    write_json(tmp_path / "log", [{"epoch": n, **dict.fromkeys(keys, n)} for n in (1, 2, 3)])
    for n in (1, 2, 3):
        save(tmp_path / f"snapshot.ep.{n}", {"model": {"w": torch.tensor(float(n))}})
    flags = [*flags, f"--log={tmp_path}/log", "--num=1", f"--out={tmp_path}/mean"]
    run("average", *flags, "--snapshots", *tmp_path.glob("snapshot.*"))
    assert load(tmp_path / "mean")["w"] == epoch


@pytest.fixture
def ended_within_an_epoch(tmp_path):
    """Each snapshot's weight is its place in training. Their times, as after a copy, mislead."""
    names = [
        "snapshot.ep.1",
        "snapshot.ep.2",
        "snapshot.iter.9",
        "snapshot.ep.3",
        "snapshot.iter.14",
    ]
    write_json(tmp_path / "log", [{"snapshot": name} for name in names])
    for place, name in enumerate(names):
        save(tmp_path / name, {"model": {"w": torch.tensor(float(place))}})
        os.utime(tmp_path / name, (100 - place, 100 - place))
    return tmp_path


def test_a_recipe_averages_the_last_epochs_with_the_final_snapshot(ended_within_an_epoch):
    stage = '. utils/asr_stages.sh && set -euo pipefail && average "$1" mean 3 false'
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = ["bash", "-c", stage, "run.sh", ended_within_an_epoch]
    subprocess.run(command, cwd=ROOT, env=environment, check=True)
    assert load(ended_within_an_epoch / "mean")["w"] == pytest.approx((1 + 3 + 4) / 3)


def test_without_a_log_the_last_of_both_kinds_go_by_their_times(ended_within_an_epoch):
    directory = ended_within_an_epoch
    (directory / "log").unlink()
    run("average", "--num=2", f"--out={directory}/mean", "--snapshots", *directory.iterdir())
    assert load(directory / "mean")["w"] == (0 + 1) / 2
