"""The policy loss, the n-best lists that it takes, and a check of its costs."""

import torch
from torch import Tensor

from asrkit.families.interface import AsrModel
from asrkit.models.padding import Encoded
from asrkit.search.options import DecodeOptions
from asrkit.search.sampling import Samples, scored_lists

_WORST_MARGIN = 1.0


def search_nbest(model: AsrModel, encoded: Encoded, count: int) -> Samples:
    """Find each utterance's `count` best transcripts, and their log-probabilities with gradients.

    The decoder or the transducer finds and scores them, or else CTC. The search has no dropout.
    """
    if not (model.attention or model.transducer):
        return model.sampler("nbest")(encoded, count)
    in_training = [module for module in model.modules() if module.training]
    with torch.no_grad():
        found = model.eval().search(DecodeOptions(beam_size=count, nbest=count))(encoded)
    for module in in_training:
        module.training = True

    def score(transcripts: list[list[int]]) -> Tensor:
        ranks = [model.log_probs_of(encoded, transcripts[rank::count]) for rank in range(count)]
        return torch.stack(ranks, dim=1)

    special = model.vocabulary.special
    lists = [[[t for t in each.tokens if t not in special] for each in nbest] for nbest in found]
    return scored_lists(lists, count, score)


def with_worst_costs(costs: Tensor) -> Tensor:
    """Make each infinite cost of (utterances, samples) finite, and its utterance's worst."""
    finite = costs.masked_fill(costs.isinf(), -torch.inf)
    worst = finite.amax(dim=1, keepdim=True).nan_to_num(nan=torch.nan, neginf=0) + _WORST_MARGIN
    return torch.where(costs.isinf(), worst, costs)


def policy_loss(log_probs: Tensor, costs: Tensor, scale_advantages: bool = False) -> Tensor:
    """Sum over (utterances, samples) a loss whose gradient estimates that of the expected cost.

    A sample's baseline is the mean cost of its utterance's other samples, which keeps the estimate
    unbiased. Scaling by their spread makes all utterances count alike, and biases it.
    """
    count = costs.size(1)
    advantages = (costs - costs.mean(dim=1, keepdim=True)) * count / (count - 1)
    if scale_advantages:
        advantages = advantages / (advantages.std(dim=1, keepdim=True) + 1e-4)
    return (advantages.detach().to(log_probs) * log_probs).mean(dim=1).sum()


def nbest_policy_loss(log_probs: Tensor, costs: Tensor) -> Tensor:
    """Sum over (utterances, n-best) minus the logarithm of the list's expected exp(-cost).

    Its gradient moves each list's probabilities towards their posterior, given the reward. Unlike
    that of the expected cost, it does not vanish where the recogniser is sure and wrong.
    """
    excess = (costs - costs.amin(dim=1, keepdim=True)).detach().to(log_probs)
    return -(log_probs.log_softmax(dim=1) - excess).logsumexp(dim=1).sum()


def ranked_pairs(costs: Tensor, errors: Tensor) -> tuple[float, int]:
    """Return how many pairs of samples the costs rank rightly, and how many differ in errors.

    A tie counts half.
    """
    is_better = errors[:, :, None] < errors[:, None]
    verdicts = (costs[:, None] - costs[:, :, None]).sign()[is_better]
    return float((verdicts + 1).sum() / 2), len(verdicts)
