import dataclasses

import pytest
import torch
from torch.nn import functional as F

from asrkit.errors import UserError
from asrkit.formats.data_json import require_labels
from asrkit.models.losses import smoothed_divergence
from asrkit.objectives.supervised import HybridObjective
from tests.helpers import VOCABULARY, tiny_model, updater_for


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_label_smoothing_is_a_kl_divergence(smoothing):
    logits, targets = torch.randn(2, 3, 6), torch.tensor([[1, 5, -1], [2, 2, 4]])
    wanted = torch.where(F.one_hot(targets[targets >= 0], 6) == 1, 1 - smoothing, smoothing / 5)
    expected = F.kl_div(logits[targets >= 0].log_softmax(-1), wanted, reduction="sum")
    torch.testing.assert_close(smoothed_divergence(logits, targets, smoothing), expected)


@pytest.mark.parametrize(
    ("alpha", "terms"),
    [(0, {"loss_att": 1}), (1, {"loss_ctc": 1}), (0.25, {"loss_ctc": 0.25, "loss_att": 0.75})],
)
def test_mtlalpha_weighs_the_branches(toy, alpha, terms):
    updater = updater_for(toy.hybrid([[0, 1]], tiny_model(mtlalpha=alpha)))
    updater.update()
    means = updater.tally.means()
    assert {name for name in means if name.startswith("loss_")} == terms.keys()
    assert means["loss"] == pytest.approx(
        sum(weight * means[name] for name, weight in terms.items())
    )


def test_the_labels_reach_both_losses(toy):
    objective, batch = toy.hybrid([[0]]), toy.corpus().load([0, 1])
    other = dataclasses.replace(batch, tokens=batch.tokens % 5 + 1)
    sums, changed = objective.sums(batch, None), objective.sums(other, None)
    assert all(0 < sums[name] != changed[name] > 0 for name in ("loss_ctc", "loss_att"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (None, "has no transcript"),
        ({"ids": (2, 0)}, "token id 0 is outside 1 to 5"),
        ({"ids": (6,)}, "token id 6 is outside"),
        ({"vocabulary_size": 30}, "made for 30 tokens, not 7"),
        ({"ids": (2,), "tokens": "B"}, "not the dictionary's"),
    ],
)
def test_bad_labels_are_refused(toy, changes, message):
    good = toy.corpus().utterances[0]
    bad = dataclasses.replace(
        good, transcript=changes and dataclasses.replace(good.transcript, **changes)
    )
    with pytest.raises(UserError, match=f"data.json: s0-train00: .*{message}"):
        require_labels([good, bad], VOCABULARY, "data.json")


def test_an_utterance_shortened_too_far_is_counted_and_not_averaged_in(toy):
    objective, batch = toy.hybrid([[0]]), toy.corpus().load([0, 1])
    batch.feature_lengths[0] = 7
    assert batch.path_lengths[0] > 1
    sums = objective.sums(batch, None)
    assert (objective.counts(batch)["loss_ctc"], sums["ctc_too_short"]) == (1, 1)
    torch.testing.assert_close(
        sums["loss_ctc"], objective.sums(toy.corpus().load([1]), None)["loss_ctc"]
    )


def test_a_recording_is_no_evidence_against_a_token_that_only_synthetic_speech_has(toy):
    (new,), utterances = VOCABULARY.encode(["D"]), toy.corpus().utterances
    recorded = [row for row, each in enumerate(utterances) if new not in each.token_ids]
    synthetic = next(row for row, each in enumerate(utterances) if new in each.token_ids)
    task = toy.task([[0]])
    told = dataclasses.replace(task, recorded=frozenset(utterances[row].id for row in recorded))

    def gradient(task, rows):
        objective = HybridObjective(task, HybridObjective.Options())
        loss = objective.sums(toy.corpus().load(rows), None)["loss_ctc"]
        return torch.autograd.grad(loss, task.model.ctc.ctc_lo.bias)[0]

    assert gradient(task, recorded)[new] > 1
    assert (gradient(told, recorded).abs() < 1e-4).nonzero().tolist() == [[new]]
    torch.testing.assert_close(gradient(told, [synthetic]), gradient(task, [synthetic]))
