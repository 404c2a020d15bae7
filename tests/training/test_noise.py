import pytest
import torch

from asrkit.training.noise import GradientNoise, NoiseOptions
from tests.helpers import DEVICES, flat, tiny_model, updater_for


def noise_step(toy, **options):
    """The step that a loss of zero leads to."""
    objective = toy.hybrid([[0], [1], [2], [3]])
    objective.weights = lambda counts, clock: dict.fromkeys(objective.terms, 0.0)
    updater = updater_for(objective, grad_noise=True, **options)
    updater.update()
    assert updater.tally.means()["grad_norm"] == 0  # the logged norm is without noise
    return flat(updater.model) - flat(tiny_model())


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [("espnet", [1, 0.6830, 0.2674, 0.0224]), ("neelakantan", [1, 0.2811, 0.1496, 0.0422])],
)
def test_schedules(schedule, expected):
    options = NoiseOptions(grad_noise_schedule=schedule)
    deviations = [options.deviation(updates) for updates in (0, 100, 1000, 100_000)]
    assert deviations == pytest.approx(expected, abs=5e-5)


def test_eta_is_a_deviation_for_espnet_and_a_variance_for_neelakantan():
    assert NoiseOptions(grad_noise_eta=0.04).deviation(99) == 0.04
    assert NoiseOptions(grad_noise_eta=0.04, grad_noise_schedule="neelakantan").deviation(0) == 0.2


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("window", [1, 4])
def test_noise_is_added_once_for_a_window(toy, window, device):
    step = noise_step(toy, accum_grad=window, grad_noise_eta=0.3, device=device)
    assert step.std() == pytest.approx(0.3, rel=0.04)


def test_noise_is_normal_and_new_for_each_tensor_and_update():
    noise = GradientNoise(NoiseOptions(), seed=1, device=torch.device("cpu"))
    draws = [torch.zeros(601, 555) for _ in range(4)]
    noise.add_to(draws[:2], updates=0)
    noise.add_to(draws[2:], updates=1)
    rows = torch.stack(draws).flatten(1)
    with_neighbours = torch.cat([rows, rows[:1].roll(1)])
    torch.testing.assert_close(with_neighbours.cov(), torch.eye(5), rtol=0, atol=0.02)
    limits = torch.linspace(-3, 3, 13)
    below = (rows.flatten() < limits[:, None]).float().mean(dim=1)
    torch.testing.assert_close(below, torch.special.ndtr(limits), rtol=0, atol=0.003)


def test_by_default_the_clip_shrinks_the_noise(toy):
    assert noise_step(toy, grad_clip=5).norm() == pytest.approx(5)


def test_noise_after_the_clip_is_not_shrunk(toy):
    step = noise_step(toy, grad_clip=5, grad_noise_order="after_clip")
    assert step.std() == pytest.approx(1, rel=0.04)


def test_noise_leaves_the_global_generator_alone(toy):
    updater = updater_for(toy.hybrid([[0]]), grad_noise=True)
    before = torch.get_rng_state()
    updater.update()
    assert torch.equal(torch.get_rng_state(), before)
