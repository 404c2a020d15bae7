"""A user's ASRInterface class on our updater, and our updater in Chainer's trainer."""

import json
import runpy
import sys

import chainer
import pytest
import torch
from espnet.bin import asr_recog

from asrkit.bin.main import main
from asrkit.commands.training.in_chainer import asr_updater
from asrkit.errors import UserError
from asrkit.families.description import load_asr
from asrkit.weights.files import load_weights
from tests.compat.in_espnet.test_their_files import assert_same_results
from tests.helpers import EXAMPLES, TINY, assert_identical, read_log, run

BACKEND = "espnet.nets.pytorch_backend"
OWN_MODEL = '''
import chainer
import torch
from espnet.nets.asr_interface import ASRInterface
from espnet.nets.pytorch_backend.e2e_asr import E2E as Rnn


class Shrunk(Rnn):
    @staticmethod
    def add_arguments(parser):
        parser.add_argument("--shrink-weight", type=float, default=0.0)
        parser.add_argument("--shrunk", nargs="+", default=[])
        parser.add_argument("--squared", action="store_true")
        return Rnn.add_arguments(parser)

    def __init__(self, idim, odim, args):
        super().__init__(idim, odim, args)
        self.args = args

    def forward(self, xs_pad, ilens, ys_pad):
        chosen = [p for n, p in self.named_parameters() if n.startswith(tuple(self.args.shrunk))]
        size = sum(p.abs().pow(1 + self.args.squared).mean() for p in chosen)
        chainer.reporter.report({"size": size.item()}, self.reporter)
        return super().forward(xs_pad, ilens, ys_pad) + self.args.shrink_weight * size


class Bare(ASRInterface, torch.nn.Module):
    """Its loss is each utterance's number of tokens, plus a weight."""

    subsample = [3]

    def __init__(self, idim, odim, args):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))

    def forward(self, xs_pad, ilens, ys_pad):
        assert ilens.tolist() == sorted(ilens.tolist(), reverse=True)
        assert xs_pad.size(1) == ilens[0] < 30
        return (ys_pad != -1).sum(dim=1) + self.weight


class NoModel:
    pass
'''
RNN = {"elayers": 1, "eunits": 16, "eprojs": 16, "subsample": "1_2", "dunits": 16, "adim": 8}


@pytest.fixture
def own(tmp_path, monkeypatch, no_plots):
    """The options that undo the toy's own model."""
    (tmp_path / "own_model.py").write_text(OWN_MODEL)
    monkeypatch.syspath_prepend(tmp_path)
    return dict.fromkeys(TINY)


def test_a_users_class_trains_with_its_own_options_and_is_decoded_as_espnet_decodes_it(
    toy, own, tmp_path
):
    options = own | RNN | {"model_module": "own_model:Shrunk", "mtlalpha": 0.4, "lr": 0.03}
    options |= {"shrink_weight": 3, "shrunk": "ctc.,att.", "squared": True, "accum_grad": 2}
    run(*toy.asr_train(tmp_path / "whole", **options, epochs=6))
    first, *_, last = read_log(tmp_path / "whole")
    assert last["validation/main/loss"] < first["validation/main/loss"] / 2
    parts = 0.4 * last["main/loss_ctc"] + 0.6 * last["main/loss_att"] + 3 * last["main/size"]
    assert last["main/loss"] == pytest.approx(parts, rel=0.05)
    stored = json.loads((tmp_path / "whole" / "model.json").read_text())[2]
    assert (stored["shrunk"], stored["squared"], stored["accum_grad"]) == (
        ["ctc.", "att."],
        True,
        2,
    )

    run(*toy.asr_train(tmp_path / "parts", **options, epochs=3))
    run(*toy.asr_train(tmp_path / "parts", **options, epochs=6, resume="auto"))
    assert_identical(*(load_weights(tmp_path / n / "snapshot.ep.6") for n in ("whole", "parts")))

    argv = [f"--model={tmp_path}/whole/model.acc.best", f"--recog-json={toy / 'dev.json'}"]
    argv += ["--backend=pytorch", "--api=v2", "--beam-size=3", "--ctc-weight=0.3"]
    asr_recog.main([*argv, f"--result-label={tmp_path}/theirs"])
    argv += ["--model-module=own_model:Shrunk", "--batchsize=4"]
    run("asr-recog", *argv, f"--result-label={tmp_path}/ours")
    assert_same_results(tmp_path / "ours", tmp_path / "theirs")
    with pytest.raises(UserError, match=r"needs the class 'own_model:Shrunk'.* --model-module"):
        load_asr(tmp_path / "whole" / "model.acc.best")


@pytest.mark.parametrize("mtlalpha", [0.0, 0.5, 1.0])
def test_a_class_is_searched_as_the_same_network_of_ours_is(toy, own, trained, tmp_path, mtlalpha):
    module = f"{BACKEND}.e2e_asr_transformer:E2E"
    options = {"model_module": module, "adim": 16, "elayers": 1, "mtlalpha": mtlalpha}
    run(*toy.asr_train(tmp_path, **own | options, epochs=15))
    argv = ["asr-recog", f"--model={tmp_path}/model.loss.best", f"--recog-json={toy / 'dev.json'}"]
    argv += [f"--rnnlm={trained}/lm/rnnlm.model.best", "--beam-size=3", "--ctc-weight=0.4"]
    run(*argv, "--penalty=1", f"--result-label={tmp_path}/native")
    run(*argv, "--penalty=1", f"--result-label={tmp_path}/foreign", f"--model-module={module}")
    assert_same_results(tmp_path / "foreign", tmp_path / "native")


def test_the_bare_interface_is_enough_and_its_loss_is_a_mean_over_utterances(toy, own, tmp_path):
    options = {"model_module": f"{tmp_path}/own_model.py:Bare", "opt": "sgd", "lr": 0.5}
    options |= {"accum_grad": 99, "epochs": 1, "preprocess_conf": toy / "augment.yaml"}
    run(*toy.asr_train(tmp_path / "exp", **own | options))
    sentences = (toy / "train.txt").read_text().splitlines()
    tokens = sum(len(sentence.split()) for sentence in sentences)
    assert read_log(tmp_path / "exp")[-1]["main/loss"] == pytest.approx(tokens / len(sentences))
    assert load_weights(tmp_path / "exp" / "model.loss.best")["weight"] == pytest.approx(-0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shrink_wieght": 1}, "Did you mean 'shrink-weight'?"),
        ({"shrink_weight": "much"}, "--shrink-weight: invalid float value"),
        ({"unlabeled_json": "x.json"}, "'unlabeled-json' is unknown or not supported"),
        ({"model_module": "own_model:NoModel"}, "neither an encoder nor a torch module"),
    ],
)
def test_mistakes_with_a_users_class_are_named(toy, own, tmp_path, capsys, options, message):
    assert (
        main(toy.asr_train(tmp_path, **own | {"model_module": "own_model:Shrunk"} | options)) == 1
    )
    assert message in capsys.readouterr().err


def test_chainers_trainer_makes_the_updates_that_ours_makes(toy, tmp_path, no_plots):
    options = {"dropout_rate": 0.1, "accum_grad": 4, "preprocess_conf": toy / "augment.yaml"}
    run(*toy.asr_train(tmp_path / "ours", **options))
    updater, seen = asr_updater(toy.asr_train(tmp_path / "theirs", **options)[1:]), []
    trainer = chainer.training.Trainer(updater, (2, "epoch"), out=tmp_path / "theirs")
    trainer.extend(updater.evaluator())
    trainer.extend(updater.weights_saver("model.{.updater.epoch}"))
    trainer.extend(chainer.training.extensions.LogReport())
    trainer.extend(
        lambda _: seen.append((updater.iteration, updater.is_new_epoch)), "each", (1, "iteration")
    )
    trainer.run()
    assert seen == [(1, False), (2, True), (3, False), (4, True)]
    theirs, _ = load_asr(tmp_path / "theirs" / "model.2")
    assert_identical(theirs.state_dict(), load_weights(tmp_path / "ours" / "snapshot.ep.2"))
    for key in ("main/loss", "validation/main/acc"):
        ours, chainers = ([r[key] for r in read_log(tmp_path / n)] for n in ("ours", "theirs"))
        assert chainers == pytest.approx(ours)


def test_the_example_shifts_the_rate_and_resumes_exactly(toy, tmp_path, monkeypatch):
    for name, epochs in (("whole", 4), ("parts", 2), ("parts", 4)):
        options = toy.asr_train(None, epochs=epochs, dropout_rate=0.1)[1:]
        monkeypatch.setattr(sys, "argv", ["", str(tmp_path / name), *options])
        updater = runpy.run_path(str(EXAMPLES / "chainer_trainer.py"))["updater"]
        torch.save(updater.updater.model.state_dict(), tmp_path / name / "last")
    assert_identical(*(load_weights(tmp_path / name / "last") for name in ("whole", "parts")))
    assert updater.updater.get_optimizer("main").rate == pytest.approx(0.01 * 0.9**3)
    assert [record["epoch"] for record in read_log(tmp_path / "parts")] == [1, 2, 3, 4]
    load_asr(tmp_path / "parts" / "model.acc.best")
    with pytest.raises(AttributeError):
        updater.get_optimizer("main").momentum = 0.5
