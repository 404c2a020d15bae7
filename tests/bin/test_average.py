import pytest
import torch

from asrkit.files import write_json
from asrkit.weights.files import load, save
from tests.helpers import run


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
