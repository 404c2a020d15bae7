"""Consistency-regularised CTC, and the two views that it trains on."""

import dataclasses

import pytest
import torch
from torch.nn import functional as F

from asrkit.errors import UserError
from asrkit.features.preprocess import Preprocess
from asrkit.training.validation import validate
from tests.helpers import flat, tiny_model, updater_for


def cr_ctc(toy, plan, mtlalpha=1.0, **options):
    task = toy.task(plan, tiny_model(mtlalpha=mtlalpha))
    preprocess = Preprocess.read(toy / "augment.yaml")
    task.stream.corpus = dataclasses.replace(task.stream.corpus, preprocess=preprocess)
    return toy.stack("cr_ctc", task=task, **options)


def test_the_views_are_stretched_alike_and_masked_apart(toy):
    batch = cr_ctc(toy, [[*range(8)]]).streams["main"].first()
    plain = toy.corpus().load(range(8))
    assert batch.ids[::2] == batch.ids[1::2] == plain.ids
    assert batch.tokens[::2].equal(plain.tokens) and batch.tokens[1::2].equal(plain.tokens)
    assert not batch.feature_lengths[::2].equal(plain.feature_lengths)
    first, second = batch.features[::2], batch.features[1::2]
    unmasked = (first != 0) & (second != 0)
    assert unmasked.any() and first[unmasked].equal(second[unmasked])
    assert (first != second).flatten(1).any(dim=1).all()


def test_the_step_is_the_gradient_of_the_papers_loss(toy):
    updater = updater_for(cr_ctc(toy, [[0, 1, 2]], cr_ctc_weight=0.7))
    batch = updater.get_iterator("main").first().to("cpu", torch.float64)
    model = tiny_model(mtlalpha=1.0).double()

    def log_probs(row):
        length = batch.feature_lengths[row : row + 1]
        return model.ctc(model.encoder(batch.features[None, row, :length], length).frames)[0]

    def ctc(z, row):
        tokens = batch.tokens[row, : batch.token_lengths[row]]
        return F.ctc_loss(z, tokens, (len(z),), (len(tokens),), reduction="sum")

    def divergence(target, z):
        return F.kl_div(z, target.detach(), reduction="sum", log_target=True)

    loss = 0
    for row in (0, 2, 4):
        a, b = log_probs(row), log_probs(row + 1)
        consistency = (divergence(a, b) + divergence(b, a)) / 2
        loss += ((ctc(a, row) + ctc(b, row)) / 2 + 0.7 * consistency) / 3
    gradient = torch.cat([g.flatten() for g in torch.autograd.grad(loss, model.parameters())])
    assert updater.update()
    assert updater.tally.means()["loss_cr"] > 0.01
    assert updater.tally.means()["loss"] == pytest.approx(loss.item())
    torch.testing.assert_close(flat(updater.model), flat(model) - gradient)


def test_batches_of_one_and_seven_equal_one_of_eight(toy):
    whole = updater_for(cr_ctc(toy, [[*range(8)]], mtlalpha=0.5))
    split = updater_for(cr_ctc(toy, [[0], [*range(1, 8)]], mtlalpha=0.5), accum_grad=2)
    assert whole.update() and split.update()
    torch.testing.assert_close(flat(split.model), flat(whole.model), rtol=0, atol=1e-10)
    assert split.tally.means() == pytest.approx(whole.tally.means(), abs=1e-10)


def test_the_weight_warms_up_to_its_share_of_ctcs(toy):
    updater = updater_for(cr_ctc(toy, [[0]], mtlalpha=0.5, cr_ctc_warmup_updates=2))
    weights = []
    for _ in range(4):
        weights.append(updater.objective.weights({}, updater.clock)["loss_cr"])
        updater.update()
    assert weights == pytest.approx([0, 0.05, 0.1, 0.1])


def test_validation_is_that_of_plain_ctc(toy):
    plain, stream = toy.hybrid([[0]], tiny_model(mtlalpha=1.0)), toy.task([[0, 1], [2]]).stream
    results = [validate(updater_for(each), stream) for each in (plain, cr_ctc(toy, [[0]]))]
    assert results[0] == results[1]


def test_a_model_without_ctc_is_refused(toy):
    with pytest.raises(UserError, match="cr_ctc needs CTC"):
        cr_ctc(toy, [[0]], mtlalpha=0)
