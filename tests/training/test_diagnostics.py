import math
import weakref

import pytest
import torch
from torch import nn

from asrkit.errors import UserError
from asrkit.training.diagnostics import gradient_report, try_largest_batch
from asrkit.training.validation import validate
from tests.helpers import assert_identical, read_log, run, tiny_model, updater_for


def test_the_report_tells_frozen_absent_zero_and_non_finite_apart(toy):
    objective = toy.hybrid([[0, 1]])
    model, reports = objective.model, []
    model.encoder.embed.requires_grad_(False)
    model.encoder.encoders[0].forgotten = nn.Linear(2, 2)
    model.decoder.after_norm.bias.register_hook(torch.zeros_like)
    model.ctc.ctc_lo.weight.register_hook(lambda grad: grad * math.nan)
    updater = updater_for(objective)
    updater.gradient_hooks.append(lambda: reports.append(gradient_report(updater)))
    updater.update()
    verdicts = dict(line.split(maxsplit=1) for line in reports[0].splitlines())
    assert {module: v for module, v in verdicts.items() if not v.startswith("norm ")} == {
        "encoder.embed": "frozen",
        "encoder.encoders.0.forgotten": "absent",
        "decoder.after_norm.bias": "zero",
        "ctc.ctc_lo.weight": "non-finite",
    }
    assert float(verdicts["decoder.decoders.0"].split()[1]) > 0


def test_the_report_comes_after_the_first_update_and_on_request(toy, tmp_path, capsys, no_plots):
    run(*toy.asr_train(tmp_path, epochs=1, report_gradients=3))
    headings = [line for line in capsys.readouterr().err.splitlines() if "gradients of" in line]
    assert headings == [f"gradients of update {update}:" for update in (1, 3, 6)]


def test_trying_the_largest_batch_changes_nothing(toy):
    model = tiny_model(cnn_module_norm="batch", dropout_rate=0.5)
    updater, sizes = updater_for(toy.hybrid([[0], [1, 2, 3, 4, 5], [6]], model)), []
    model.encoder.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))

    def state():
        weights = {name: value.clone() for name, value in model.state_dict().items()}
        return [weights, torch.get_rng_state(), updater.state_dict()]

    before = state()
    try_largest_batch(updater)
    assert sizes == [5] and all(parameter.grad is None for parameter in model.parameters())
    assert_identical(state(), before)


def test_the_trial_makes_room_for_what_later_updates_hold(toy, monkeypatch):
    updater = updater_for(toy.hybrid([[0], [1]]), {"opt": "adam"}, accum_grad=2)
    made, held, empty_like = [], [], torch.empty_like

    def noted(tensor):
        made.append(weakref.ref(room := empty_like(tensor)))
        return room

    monkeypatch.setattr(torch, "empty_like", noted)
    updater.model.encoder.register_forward_pre_hook(
        lambda *_: held.append(sum(room().numel() for room in made if room() is not None))
    )
    try_largest_batch(updater)
    assert held == [3 * sum(parameter.numel() for parameter in updater.model.parameters())]
    assert all(room() is None for room in made)


def test_a_batch_too_large_for_memory_is_named(toy):
    updater = updater_for(toy.hybrid([[0]]))
    updater.model.encoder.register_forward_pre_hook(lambda *_: torch.empty(2**60, dtype=torch.int8))
    with pytest.raises(UserError, match=r"does not fit in memory \(s0-train00\)"):
        try_largest_batch(updater)


def test_only_blanks_is_a_symptom(toy):
    objective = toy.hybrid([[0, 1]])
    updater = updater_for(objective)
    objective.model.ctc.ctc_lo.bias.data[0] = -100
    assert objective.symptoms(validate(updater, updater.get_iterator("main"))) == []
    objective.model.ctc.ctc_lo.bias.data[0] = 100
    assert "only blanks" in objective.symptoms(validate(updater, updater.get_iterator("main")))[0]


def test_symptoms_are_reported_only_long_after_warm_up(
    toy, tmp_path, capsys, monkeypatch, no_plots
):
    monkeypatch.setattr("asrkit.training.trainer._SETTLING_UPDATES", 6)
    monkeypatch.setattr("asrkit.objectives.supervised.HybridObjective.symptoms", lambda *_: ["ill"])
    run(*toy.asr_train(tmp_path, epochs=3, warmup_updates=10))  # six updates an epoch
    assert capsys.readouterr().err.count("warning: ill") == 1


def test_one_batch_is_learnt_by_heart(toy, tmp_path, no_plots):
    run(
        *toy.asr_train(tmp_path, epochs=1, overfit_batch=True, preprocess_conf=toy / "augment.yaml")
    )
    last = read_log(tmp_path)[-1]
    assert (last["iteration"], last["validation/main/acc"]) == (100, 1)
    assert last["validation/main/loss"] < 0.05
