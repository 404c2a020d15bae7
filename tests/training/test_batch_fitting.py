import json

import pytest

from tests.helpers import read_log, run

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.mark.parametrize(
    ("given", "frames", "accumulated"),
    [
        ({"update_frames_in": 150}, 150, 1),
        ({"update_frames_in": 450}, 150, 3),
        ({"update_frames_in": 450, "batch_frames_in": 100}, 100, 5),
        ({"batch_frames_in": 300}, 300, 1),
    ],
)
def test_an_update_is_cut_into_batches_that_fit(
    toy, tmp_path, monkeypatch, given, frames, accumulated
):
    monkeypatch.setattr("asrkit.commands.training.batch_fitting._FRAMES_ON_A_CPU", 200)
    run(*toy.asr_train(tmp_path / "fitted", batch_size=None, epochs=1, **given))
    used = json.loads((tmp_path / "fitted" / "model.json").read_text())[-1]
    assert (used["batch_frames_in"], used["accum_grad"]) == (frames, accumulated)
    named = {"batch_frames_in": frames, "accum_grad": accumulated}
    run(*toy.asr_train(tmp_path / "named", batch_size=None, epochs=1, **named))
    fitted, by_hand = (read_log(tmp_path / name)[-1] for name in ("fitted", "named"))
    assert fitted["validation/main/loss"] == by_hand["validation/main/loss"]


def test_batches_in_other_units_are_kept(toy, tmp_path, capsys):
    run(*toy.asr_train(tmp_path, update_frames_in=500, batch_size=13, epochs=1))
    assert "update-frames-in is ignored" in capsys.readouterr().err
    assert read_log(tmp_path)[-1]["iteration"] == 2
