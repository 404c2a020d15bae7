"""What holds for every family, and a family that is not ours."""

import json

import pytest
import torch

from asrkit.bin.main import main
from asrkit.errors import UserError
from asrkit.families.description import load_asr
from asrkit.formats.vocabulary import Vocabulary
from asrkit.inference.recognizer import Recognizer
from asrkit.models.padding import Encoded
from asrkit.objectives.supervised import HybridObjective
from asrkit.objectives.task import AsrTask
from asrkit.search.beam import BeamOptions, BeamSearch
from asrkit.search.options import DecodeOptions
from asrkit.search.scorers import Scorer
from tests.helpers import TINY, VOCABULARY, read_log, run, tiny_model
from tests.sound import save_pretrained

FIRST_TOKEN = '''
"""Has no CTC and no decoder: it tells an utterance's first token from its first frames."""
from dataclasses import dataclass

from torch import nn

from asrkit import Encoded, Encoder, Objective, Term, option
from asrkit.families.interface import AsrModel, Family
from asrkit.search.interface import Hypothesis


class Linear(Encoder):
    def __init__(self, input_size, width):
        super().__init__(input_size, width)
        self.layer = nn.Linear(input_size, width)

    def forward(self, features, lengths):
        return Encoded.of(self.layer(features), lengths)


class Model(AsrModel):
    def logits(self, encoded):
        return encoded.frames[:, : self.heard].mean(dim=1)

    def search(self, options, lms=None, *, timed=False, ctc_bias=None):
        return lambda encoded: [[Hypothesis([int(x.argmax())], 0.0)] for x in self.logits(encoded)]


class Loss(Objective):
    def __init__(self, task):
        super().__init__(task.model, task.stream)
        self.terms["loss_first"] = Term()

    def counts(self, batch):
        return {"loss_first": len(batch)}

    def sums(self, batch, clock):
        logits = self.model.logits(self.model.encoder(batch.features, batch.feature_lengths))
        return {"loss_first": nn.CrossEntropyLoss(reduction="sum")(logits, batch.tokens[:, 0])}


@dataclass(frozen=True)
class Options:
    heard: int = option(99, "Frames to listen to.")


class FirstToken(Family):
    name, options, objective = "first_token", (Options,), Loss

    def build(self, config, input_size, vocabulary):
        model = Model(Linear(input_size, len(vocabulary)), vocabulary)
        model.heard = config["heard"]
        return model
'''
NO_CONFORMER = dict.fromkeys(TINY)


def test_a_family_in_a_users_file_trains_and_decodes(toy, tmp_path, no_plots, capsys):
    (tmp_path / "first.py").write_text(FIRST_TOKEN)
    own = NO_CONFORMER | {"model_module": f"{tmp_path}/first.py:FirstToken", "heard": 8}
    run(*toy.asr_train(tmp_path, **own, lr=0.1, epochs=4, num_save_ctc=1))
    files = [f"--recog-json={toy / 'dev.json'}", f"--result-label={tmp_path}/result.json"]
    model = [f"--model={tmp_path}/model.loss.best", f"--model-module={own['model_module']}"]
    run("asr-recog", *files, *model)
    results = json.loads((tmp_path / "result.json").read_text())["utts"].values()
    outputs = [result["output"][0] for result in results]
    assert [out["rec_token"][0] for out in outputs] == [out["token"][0] for out in outputs]

    assert main(toy.asr_train(tmp_path, **own, objective="hybrid")) == 1
    assert "needs a model with a CTC, attention or transducer head" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model_module": "rnn", "aheads": 4}, "the rnn model ignores aheads"),
        ({"model_module": "transformer", "etype": "blstmp"}, "the transformer model ignores etype"),
        ({"model_module": "transformer", "cnn_module_kernel": 31}, "ignores cnn-module-kernel"),
    ],
)
def test_an_ignored_option_is_named(toy, tmp_path, no_plots, capsys, options, message):
    sizes = {"adim": 8, "elayers": 1, "eunits": 8, "dunits": 8, "epochs": 1}
    run(*toy.asr_train(tmp_path, **NO_CONFORMER | sizes | options))
    assert message in capsys.readouterr().err and read_log(tmp_path)


def test_a_pretrained_model_names_the_sizes_that_it_ignores(toy, tones, tmp_path, no_plots, capsys):
    save_pretrained(tmp_path / "hub")
    options = {"model_module": "pretrained", "pretrained_model": tmp_path / "hub", "mtlalpha": 1}
    options |= dict.fromkeys(("train_json", "valid_json"), tones / "sound.json")
    options |= {"dict": tones / "dict.txt", "elayers": 9, "max_updates": 1}
    run(*toy.asr_train(tmp_path, **NO_CONFORMER | options))
    assert "warning: the pretrained model ignores elayers\n" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("rnn", "macaron-style", True),
        ("transformer", "eprojs", 8),
        ("transformer", "cnn-module-kernel", 7),
    ],
)
def test_another_familys_option_with_a_value_of_its_own_is_refused(
    toy, tmp_path, capsys, family, key, value
):
    options = NO_CONFORMER | {"model_module": family, key: value}
    assert main(toy.asr_train(tmp_path / "exp", **options)) == 1
    assert f"'{key}' is not an option of the {family} model" in capsys.readouterr().err
    assert not (tmp_path / "exp").exists()


def test_a_model_is_stored_in_the_current_version_and_a_key_it_needs_is_never_skipped(
    trained, tmp_path
):
    *sizes, stored = json.loads((trained / "asr" / "model.json").read_text())
    assert stored["asrkit_format"] == 2 and "adim" in stored["requires"]

    def load(**changes):
        (tmp_path / "model.json").write_text(json.dumps([*sizes, stored | changes]))
        return load_asr(trained / "asr" / "model.loss.best", tmp_path / "model.json")

    load(asrkit_format=2, requires=["adim"], a_later_training_option=3)
    with pytest.raises(UserError, match=r"needs chunk_size, which is unknown.*Upgrade"):
        load(asrkit_format=2, requires=["chunk_size"], chunk_size=8)


@torch.no_grad()
def test_the_special_tokens_may_stand_anywhere(toy):
    """The same network with its rows moved: the end first, the blank last, and a start apart."""
    usual = tiny_model().double().eval()
    tokens = ["<eos>", *VOCABULARY.units, "<sos>", "<blank>"]
    moved = tiny_model(Vocabulary(tokens, blank=7, start=6, end=0)).double().eval()
    weights, rows = usual.state_dict(), [6, 1, 2, 3, 4, 5, 6, 0]
    for name in [name for name, value in weights.items() if value.size(0) == len(VOCABULARY)]:
        weights[name] = weights[name][rows]
        if name.endswith("bias"):
            weights[name][6] = -1e4  # the start is never predicted
        elif "embed" in name:
            weights[name][0] = 9  # and the end is never read
    moved.load_state_dict(weights)

    batch, results = toy.corpus().load([0, 1, 2]).to("cpu", torch.float64), []
    for model in (usual, moved):
        task = AsrTask(model, model.vocabulary, toy.task([[0]]).stream, None)
        sums = HybridObjective(task, HybridObjective.Options()).eval().sums(batch, None)
        options = DecodeOptions(beam_size=3, ctc_weight=0.4, pre_beam_ratio=0, maxlenratio=-4)
        best = [nbest[0] for nbest in Recognizer(model, options, timed=True)(batch)]
        numbers = [*map(float, sums.values()), *(hypothesis.score for hypothesis in best)]
        results.append((numbers, [(h.tokens, [span[:2] for span in h.spans]) for h in best]))
    assert results[1] == (pytest.approx(results[0][0]), results[0][1])


class LateBonus(Scorer):
    """Ending at once is best at first, but three of token 2 earn more."""

    highest_score = 5.0

    def start(self, encoded):
        return 0

    def score(self, length, last_tokens):
        scores = torch.full((*last_tokens.shape, len(VOCABULARY)), -9.0)
        scores[..., VOCABULARY.end], scores[..., 2] = 0, 5 if length == 2 else -1
        return scores, length + 1

    def select(self, length, survivors):
        return length


def test_the_beam_goes_on_while_a_bonus_can_still_come():
    search = BeamSearch([(1.0, LateBonus())], VOCABULARY, BeamOptions(beam_size=2, maxlenratio=1))
    ((best,),) = search(Encoded.of(torch.zeros(1, 6, 1), torch.tensor([6])))
    assert (best.tokens, best.score) == ([2, 2, 2], 3)
