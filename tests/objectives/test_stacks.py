"""Methods hold an objective, and stack."""

import pytest
import torch

from asrkit.bin.main import main
from asrkit.errors import UserError
from asrkit.training.clock import Clock
from asrkit.training.validation import validate, validate_teacher
from asrkit.weights.files import load
from tests.helpers import EXAMPLES, assert_identical, flat, read_log, run, updater_for
from tests.stacks import CONFIDENCE, STACKS, stack_options

pytestmark = pytest.mark.usefixtures("no_plots")
ADVERSARIAL = f"{EXAMPLES}/domain_adversarial.py:DomainAdversarial"
OWN = """
import torch
from asrkit import HybridObjective, Method, Objective, Term, WeightAverage

class Counter(Method):
    count = 0
    def after_update(self, clock):
        super().after_update(clock)
        self.count += 10
    def get_extra_state(self):
        return self.count
    def set_extra_state(self, state):
        self.count = state

class Subclass(HybridObjective):
    def __init__(self, task, options):
        super().__init__(task, options)
        self.terms["loss_size"] = Term(0.1)
    def counts(self, batch):
        return super().counts(batch) | {"loss_size": len(batch)}
    def sums(self, batch, clock):
        encoded = self.encode(batch)
        size = encoded.frames[encoded.padding.valid].square().sum()
        return self.supervised_sums(batch, encoded) | {"loss_size": size}

class Whole(Objective):
    counts = sums = None

class Declares(Method):
    def __init__(self, objective, task, options):
        super().__init__(objective, task, options)
        self.terms["loss_ctc"] = Term(0.125)
        self.terms["loss_confidence"] = Term()

class Turns(Method):
    def __init__(self, objective, task, options):
        super().__init__(objective, task, options)
        self.turns = ["critic"]

class NoTurns(Method):
    def __init__(self, objective, task, options):
        super().__init__(objective, task, options)
        self.turns = []

class Widens(Method):
    def __init__(self, objective, task, options):
        super().__init__(objective, task, options)
        self.width = 64

class Classifies(Method):
    def own_counts(self, batch):
        return {"acc": len(batch)}

class Layers(Method):
    def __init__(self, objective, task, options):
        super().__init__(objective, task, options)
        nn = torch.nn
        self.head = nn.Sequential(nn.Linear(self.width, 4), nn.LayerNorm(4), nn.Linear(4, 1))
        self.streams["key"] = task.open_stream("name", None)
        self.terms["loss_head"] = Term()
    def own_counts(self, batch):
        return {"loss_head": len(batch)}
    def own_sums(self, batch, clock):
        return {"loss_head": self.head(self.outputs(batch).encoded.frames[:, 0]).square().sum()}

class Averages(WeightAverage):
    pass

class NoDecay(WeightAverage):
    Options = Method.Options
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "my files").mkdir()
    (path := tmp_path / "my files" / "own.py").write_text(OWN)
    return path


@pytest.mark.parametrize("name", STACKS)
def test_accumulation_is_exact(toy, request, tmp_path, name):
    options = stack_options(name, request) | {"train_dtype": "float64", "opt": "sgd", "lr": 0.1}
    for size, window in ((32, 1), (10, 4)):  # either way, an update is a whole epoch
        run(*toy.asr_train(tmp_path / str(size), **options, batch_size=size, accum_grad=window))
    whole, split = (load(tmp_path / size / "snapshot.ep.2")["model"] for size in ("32", "10"))
    torch.testing.assert_close(split, whole, rtol=0, atol=1e-10)
    last = read_log(tmp_path / "10")[-1]
    assert last["iteration"] == 2 and all(last[f"main/{term}"] for term in STACKS[name])


def test_a_stacks_gradient_is_the_sum_of_its_methods(toy):
    def step(objective, **options):
        stack = toy.stack(objective, [[0, 1, 2]], **options)
        if teacher := stack.ema_teacher():
            teacher.model.ctc.ctc_lo.weight.data *= 3  # or there would be nothing to learn
        before = flat(stack.model).double()
        assert updater_for(stack).update()
        return flat(stack.model) - before

    plain = step("hybrid")
    parts = [step(name) - plain for name in ("mean_teacher", CONFIDENCE)]
    assert all(part.norm() > 1e-4 for part in parts)
    for order in (f"mean_teacher,{CONFIDENCE}", f"{CONFIDENCE},hybrid,mean_teacher"):
        torch.testing.assert_close(step(order), plain + sum(parts), rtol=0, atol=1e-10)


@pytest.mark.parametrize("base", ["hybrid", "{own}:Subclass"])
def test_a_stack_runs_the_encoder_and_ctc_once_for_a_batch(toy, own, base):
    stack, runs = toy.stack(f"{base.format(own=own)},cr_ctc,{CONFIDENCE}"), []
    for part in (stack.model.encoder, stack.model.ctc):
        part.register_forward_hook(lambda module, *_: runs.append(module))
    sums = stack.sums(next(stack.streams["main"]), Clock())
    assert runs == [stack.model.encoder, stack.model.ctc]
    assert sums.keys() >= stack.terms.keys() >= {"loss_ctc", "loss_cr", "loss_confidence"}
    assert ("loss_size" in sums) == (base != "hybrid")


def test_a_method_never_sees_the_batches_of_another(toy):
    stack = toy.stack(f"{ADVERSARIAL},ict,{CONFIDENCE}", target_json=toy / "train.json")
    found = {
        name: stack.counts(next(stream)).keys() & stack.terms.keys()
        for name, stream in stack.streams.items()
    }
    assert found == {
        "main": {"loss_ctc", "loss_att", "loss_critic", "loss_fool", "loss_confidence"},
        "target": {"loss_critic", "loss_fool"},
        "unlabeled": {"loss_consistency"},
    }


def test_a_stream_that_is_declared_under_another_key_still_reaches_its_method(toy, own):
    stack = toy.stack(f"{own}:Layers,{CONFIDENCE}")
    assert stack.counts(next(stack.streams["key"])) == {"loss_head": 2}


def test_a_method_cannot_hide_a_measure_such_as_the_one_that_chooses_the_best_model(toy, own):
    with pytest.raises(UserError, match="Classifies: it measures acc, which the stack already"):
        updater_for(toy.stack(f"{own}:Classifies")).update()


@pytest.mark.parametrize("level", ["O2", "O3"])
def test_a_methods_own_fp16_layers_are_validated_on_the_teachers_frames(toy, own, level):
    stream, found = toy.task([[0, 1]]).stream, []
    for dtype in ("float32", level):
        updater = updater_for(toy.stack(f"{own}:Layers", ema_decay=0.5), train_dtype=dtype)
        found.append(validate_teacher(updater, stream))
    assert found[1]["loss_ctc"] == found[0]["loss_ctc"]
    assert found[1]["loss_head"] == pytest.approx(found[0]["loss_head"], abs=0.01)


def test_fixed_labels_are_learnt_as_transcripts_are_in_any_order(toy):
    stack = toy.stack(f"fixed_labels,cr_ctc,{CONFIDENCE}")
    transcribed, labelled = map(next, stack.streams.values())
    assert labelled.stream == "unlabeled" and labelled.ids == transcribed.ids
    assert stack.counts(labelled) == stack.counts(transcribed)
    assert_identical(stack.sums(labelled, Clock()), stack.sums(transcribed, Clock()))


def test_the_teacher_is_validated_in_the_models_place_through_the_whole_stack(toy):
    stack, stream = toy.stack(f"ict,{CONFIDENCE}"), toy.task([[0, 1]]).stream
    updater, model = updater_for(stack), stack.model
    before = validate(updater, stream)
    model.ctc.ctc_lo.weight.data *= 3
    assert validate_teacher(updater, stream) == before != validate(updater, stream)
    assert stack.model is stack.supervised.model is model


def test_a_collapse_is_heard_through_a_teacher_whose_ramp_has_not_ended(toy, monkeypatch):
    stack = toy.stack("mean_teacher")
    monkeypatch.setattr(stack.supervised, "collapse", lambda *_: "ill")
    assert stack.collapse({}, Clock()) == "ill"


@pytest.mark.parametrize("order", ["mean_teacher,{own}:Counter", "{own}:Counter,mean_teacher"])
def test_state_has_flat_names_and_two_methods_keep_theirs_apart(toy, own, order):
    first, second = (toy.stack(order.format(own=own)) for _ in range(2))
    assert updater_for(first).update()
    state = first.state_dict()
    assert {name.split(".")[0] for name in state} == {
        "model",
        "teacher",
        "_extra_state",
        "objective",
    }
    second.load_state_dict(state)
    assert first.get_extra_state() == second.get_extra_state()
    assert {second.get_extra_state(), second.objective.get_extra_state()} == {1, 10}
    torch.testing.assert_close(flat(second), flat(first).float())


def test_a_method_may_weigh_the_supervised_terms_anew(toy, own):
    assert toy.stack(f"cr_ctc,{own}:Declares").weights({}, Clock())["loss_ctc"] == 0.125


@pytest.mark.parametrize(
    ("objective", "cause"),
    [
        ("cr_ctc,cr_ctc", "has 'cr_ctc' twice"),
        ("cr-ctc", "no objective 'cr-ctc'"),
        ("ict,pseudo_label", "'ict' and 'pseudo_label' both learn from unlabeled-json"),
        ("fixed_labels,mean_teacher", "'fixed_labels' and 'mean_teacher' both learn from"),
        ("ict,{own}:Averages", "Averages' both keep the model's moving average"),
        ("{own}:NoDecay", "NoDecay: its Options must be a subclass of WeightAverage.Options"),
        ("hybrid,{own}:Subclass", "Subclass' are whole objectives"),
        ("{own}:Whole,cr_ctc", "'cr_ctc' cannot join 'Whole'"),
        (CONFIDENCE + ",{own}:Declares", "Declares' replaces the term 'loss_confidence'"),
        ("{own}:Widens", "Widens' replaces the attribute 'width'"),
        ("{own}:Turns,{own}:NoTurns", "NoTurns' replaces the turn 'critic'"),
    ],
)
def test_an_impossible_stack_is_refused_by_name(toy, own, objective, cause):
    with pytest.raises(UserError, match=cause):
        toy.stack(objective.format(own=own))


def test_speech_that_no_method_can_take_is_refused(toy, own, tmp_path, capsys):
    options = {"objective": f"{own}:Whole", "unlabeled_json": toy / "dev.json"}
    assert main(toy.asr_train(tmp_path / "out", **options)) == 1
    assert "'pseudo_label' cannot join 'Whole'" in capsys.readouterr().err


@pytest.mark.parametrize("listed", ["cr_ctc, own.py:Subclass", "[cr_ctc, 'own.py:Subclass']"])
def test_a_config_lists_methods_and_flags_add_theirs(
    toy, trained, synthesisers, own, tmp_path, listed
):
    (config := own.with_name("train.yaml")).write_text(f"objective: {listed}")
    options = {"init": trained / "asr" / "model.loss.best", "unlabeled_json": toy / "dev.json"}
    options |= {"tts_model": synthesisers / "monotonic" / "model.loss.best", "max_updates": 1}
    run(*toy.asr_train(tmp_path / "out", config=config, unpaired_text=toy / "dev.txt", **options))
    last = read_log(tmp_path / "out")[-1]
    assert all(f"main/loss_{name}" in last for name in ("size", "cr", "ctc_pseudo", "ctc_text"))
