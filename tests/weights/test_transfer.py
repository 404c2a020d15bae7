import pytest
import torch

from asrkit.bin.main import main
from asrkit.weights.files import load_weights
from tests.helpers import run

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.mark.parametrize(("flag", "module"), [("enc_init", "encoder."), ("dec_init", "decoder.")])
def test_a_module_is_taken_over_and_frozen(toy, trained, tmp_path, flag, module):
    source = trained / "asr" / "snapshot.ep.25"
    run(*toy.asr_train(tmp_path, epochs=1, freeze_mods=module, **{flag: source}))
    given, after = load_weights(source), load_weights(tmp_path / "model.acc.best")
    same = {name for name in given if torch.equal(given[name], after[name])}
    assert same == {name for name in given if name.startswith(module)}


def test_modules_that_do_not_fit_or_exist_are_named(toy, trained, tmp_path, capsys):
    assert main(toy.asr_train(tmp_path, enc_init=trained / "asr" / "model.acc.best", eunits=8)) == 1
    assert "another shape for encoder.encoders.0.feed_forward.w_1" in capsys.readouterr().err
    assert main(toy.asr_train(tmp_path, freeze_mods="encodr")) == 1
    assert "no module 'encodr'. Did you mean 'encoder'?" in capsys.readouterr().err
