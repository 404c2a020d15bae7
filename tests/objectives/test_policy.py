import math
from itertools import product

import pytest
import torch

from asrkit.objectives.policy import nbest_policy_loss, policy_loss, ranked_pairs, with_worst_costs


def test_the_costly_action_is_made_less_likely():
    logits = torch.zeros(2, requires_grad=True)
    draws = torch.tensor([*product((0, 1), repeat=2)])  # all equally likely; action 1 costs 1
    (policy_loss(logits.log_softmax(dim=0)[draws], draws.float()) / len(draws)).backward()
    assert logits.grad.tolist() == [-0.25, 0.25]


@pytest.mark.parametrize("scaled", [False, True])
def test_an_utterance_is_its_own_baseline(scaled):
    log_probs, costs = torch.randn(3, 4).requires_grad_(), torch.randn(3, 4).double()
    costs[1, 2] = math.inf
    gradients = [
        torch.autograd.grad(policy_loss(log_probs, with_worst_costs(each), scaled), log_probs)[0]
        for each in (costs, costs + torch.tensor([[0], [100], [0]]))
    ]
    torch.testing.assert_close(*gradients)
    assert gradients[0].all() and gradients[0][1].argmax() == 2


def test_samples_that_all_cost_the_same_teach_nothing():
    log_probs, costs = torch.randn(2, 3), torch.tensor([[math.inf] * 3, [0.7] * 3]).double()
    assert policy_loss(log_probs, with_worst_costs(costs), True) == pytest.approx(0, abs=1e-9)


def test_pairs_are_those_of_one_utterance_whose_errors_differ_and_a_tie_counts_half():
    errors = torch.tensor([[0, 1, 1], [2, 2, 2], [3, 0, 0]])
    costs = torch.tensor([[1.0, 2, 1], [1, 2, 3], [1, 2, 0]])
    assert ranked_pairs(costs, errors) == (2.5, 4)


def test_an_nbest_list_moves_towards_its_posterior_however_sure_it_is():
    log_probs = torch.tensor([[-1e-4, -9.0, -12.0, -math.inf]], requires_grad=True)
    costs = torch.tensor([[120.0, 100.0, 125.0, 0.0]])
    nbest_policy_loss(log_probs, costs).backward()
    prior, posterior = log_probs.softmax(dim=1), (log_probs - costs).softmax(dim=1)
    torch.testing.assert_close(log_probs.grad, prior - posterior)
    assert log_probs.grad[0, 1] < -0.99


def test_an_nbest_list_learns_nothing_without_a_reward():
    log_probs = (torch.randn(2, 4) - 5).requires_grad_()
    nbest_policy_loss(log_probs, torch.tensor([[3.0], [70.0]]).expand(2, 4)).backward()
    torch.testing.assert_close(log_probs.grad, torch.zeros(2, 4))
