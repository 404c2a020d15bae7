"""One update: accumulation, clipping and skipping."""

import copy
import math

import pytest
import torch

from asrkit.errors import UserError
from tests.helpers import DEVICES, assert_identical, flat, tiny_model, updater_for


def after_updates(objective, updates=1, **options):
    updater = updater_for(objective, **options)
    for _ in range(updates):
        assert updater.update()
    return updater


def spoil_gradient(updater, value):
    """Until the returned hook is removed, one parameter's gradient is `value`."""
    return updater.model.ctc.ctc_lo.bias.register_hook(lambda grad: torch.full_like(grad, value))


def moving_state(updater):
    """All that a skipped window must leave as it is."""
    state = updater.state_dict()
    kept = {name: state[name] for name in ("updates", "noise", "optimizer/main")}
    return copy.deepcopy([kept, updater.objective.state_dict(), updater.tally.means()])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("per_token", [True, False])
def test_batches_of_one_and_seven_equal_one_of_eight(toy, per_token, device):
    options = {"transformer_length_normalized_loss": per_token, "lsm_weight": 0.1}
    whole = after_updates(toy.hybrid([[*range(8)]], **options), device=device)
    split = after_updates(toy.hybrid([[0], [*range(1, 8)]], **options), device=device, accum_grad=2)
    assert (flat(whole.model) - flat(tiny_model())).abs().max() > 0.1
    torch.testing.assert_close(flat(split.model), flat(whole.model), rtol=0, atol=1e-10)
    assert split.tally.means() == pytest.approx(whole.tally.means(), abs=1e-10)


def test_the_step_is_the_gradient_of_the_weighted_means(toy):
    updater = after_updates(toy.hybrid([[0, 1], [2]], tiny_model(mtlalpha=0.3)), accum_grad=2)
    objective = toy.hybrid([[0]], tiny_model(mtlalpha=0.3)).double()
    batch = toy.corpus().load([0, 1, 2]).to("cpu", torch.float64)
    sums = objective.sums(batch, None)
    loss = 0.3 * sums["loss_ctc"] / 3 + 0.7 * sums["loss_att"] / (batch.token_lengths.sum() + 3)
    gradient = torch.cat([g.flatten() for g in torch.autograd.grad(loss, objective.parameters())])
    torch.testing.assert_close(flat(updater.model), flat(objective) - gradient)
    assert updater.tally.means()["loss"] == pytest.approx(loss.item())
    assert updater.tally.means()["grad_norm"] == pytest.approx(gradient.norm().item())


def test_a_short_last_window_is_applied_whole(toy):
    plan = [[0], [1], [2], [3], [4]]
    updater = after_updates(toy.hybrid(plan), accum_grad=4)
    alone = after_updates(toy.hybrid([[4]], copy.deepcopy(updater.model)))
    updater.update()
    assert (updater.iteration, updater.epoch_detail) == (2, 1.0)
    assert torch.equal(flat(updater.model), flat(alone.model))


def test_weights_may_depend_on_the_whole_window(toy):
    def objective(plan):
        built = toy.hybrid(plan)
        built.weights = lambda counts, clock: {
            "loss_ctc": 0.0,
            "loss_att": counts["loss_att"] / counts["loss_ctc"],  # the mean transcript length
        }
        return built

    split = after_updates(objective([[0], [1, 2, 3]]), accum_grad=2)
    per_utterance = toy.hybrid([[0, 1, 2, 3]], transformer_length_normalized_loss=False)
    per_utterance.weights = lambda counts, clock: {"loss_ctc": 0.0, "loss_att": 1.0}
    torch.testing.assert_close(flat(split.model), flat(after_updates(per_utterance).model))


def test_the_clip_sees_unscaled_gradients(toy):
    plain, scaled = (
        after_updates(toy.hybrid([[0, 1]]), grad_clip=0.5, loss_scale=scale)
        for scale in ("1", "1024")
    )
    assert plain.tally.means()["grad_norm"] == scaled.tally.means()["grad_norm"] > 0.5
    assert torch.equal(flat(plain.model), flat(scaled.model))
    assert (flat(plain.model) - flat(tiny_model())).norm() == pytest.approx(0.5, abs=1e-6)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("fault", [math.inf, -math.inf, math.nan, "input"])
def test_a_bad_window_moves_nothing_and_the_next_one_trains(toy, fault, device):
    objective = toy.hybrid([[0, 1], [2, 3]], tiny_model(cnn_module_norm="batch"))
    ticks = []
    objective.after_update = lambda clock: ticks.append(clock.updates)
    options = {"train_dtype": "float32", "loss_scale": "dynamic", "grad_noise": True}
    updater = after_updates(
        objective, optimizer={"opt": "adam"}, device=device, accum_grad=2, **options
    )
    before = moving_state(updater)

    if fault == "input":
        embed = updater.model.encoder.embed
        hook = embed.register_forward_pre_hook(lambda _, inputs: inputs[0] * math.nan)
    else:
        hook = spoil_gradient(updater, fault)
    assert not updater.update()
    assert_identical(moving_state(updater), before)
    assert all(parameter.grad is None for parameter in objective.parameters())
    assert (updater.skipped, updater.precision.scale, ticks) == (1, 2**15, [1])

    hook.remove()
    weights = flat(updater.model)
    assert updater.update()
    assert flat(updater.model).isfinite().all() and not torch.equal(flat(updater.model), weights)
    assert ticks == [1, 2]


def test_the_schedule_does_not_tick_on_a_skip(toy):
    noam = {"opt": "noam", "transformer_lr": 2.0, "transformer_warmup_steps": 100}
    updater = updater_for(toy.hybrid([[0], [1]]), noam)
    hook = spoil_gradient(updater, math.inf)
    updater.update()
    hook.remove()
    updater.update()
    assert (updater.iteration, updater.get_optimizer("main").steps) == (1, 1)
    assert updater.get_optimizer("main").rate == pytest.approx(2.0 * 16**-0.5 * 100**-1.5)


def test_many_skips_in_a_row_stop_the_run_and_name_the_utterances(toy):
    updater = updater_for(toy.hybrid([[0], [1], [2]]), max_skips=2)
    hook = spoil_gradient(updater, math.nan)
    updater.update()
    hook.remove()
    updater.update()  # a good window starts the count again
    spoil_gradient(updater, math.nan)
    updater.update()
    ids = [utterance.id for utterance in toy.corpus().utterances]
    with pytest.raises(UserError, match=f"2 windows in a row.*{ids[0]}, {ids[2]}"):
        updater.update()


def test_an_objective_is_told_the_update_and_the_fractional_epoch(toy):
    objective, seen = toy.hybrid([[0], [1], [2], [3]]), []
    sums = objective.sums
    objective.sums = lambda batch, clock: (
        seen.append((clock.updates, clock.epoch)) or sums(batch, clock)
    )
    after_updates(objective, 3, optimizer={"opt": "adam"}, accum_grad=2)
    assert seen[::2] == [(0, 0.0), (1, 0.5), (2, 1.0)]


def test_a_sum_without_a_count_is_named(toy):
    objective = toy.hybrid([[0]])
    sums = objective.sums
    objective.sums = lambda batch, clock: sums(batch, clock) | {"extra": torch.ones(())}
    with pytest.raises(UserError, match="must both give extra"):
        updater_for(objective).update()
