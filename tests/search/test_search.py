"""The search beside enumeration, on vocabularies small enough for that."""

import itertools
import math
from collections import defaultdict

import pytest
import torch
from torch.nn import functional as F

from asrkit.formats.ark import read_matrix
from asrkit.formats.vocabulary import Vocabulary
from asrkit.inference.recognizer import Recognizer
from asrkit.models.lm import LmOptions
from asrkit.models.padding import Encoded, Padding
from asrkit.search.ctc import CtcPrefixScorer, best_paths
from asrkit.search.fusion import LanguageModels
from asrkit.search.options import DecodeOptions
from asrkit.search.scorers import Survivors
from tests.helpers import DEVICES, VOCABULARY, tiny_model

SMALL = Vocabulary.of_units("AB")  # ids 1 to 3 can be spoken, and 4 ends


def sharp_models(vocabulary, lm_kind="default", **options):
    """Untrained networks would find all sentences about equally likely."""
    model = tiny_model(vocabulary, **options)
    lm = LmOptions(model_module=lm_kind, layer=1, unit=8, att_unit=8).build(len(vocabulary))
    for layer in (
        model.ctc and model.ctc.ctc_lo,
        model.decoder and model.decoder.output_layer,
        lm.decoder,
    ):
        if layer:
            layer.weight.data *= 4
    return model.double().eval(), lm.double().eval()


@pytest.mark.parametrize("prefix", [(), (1,), (2, 2), (1, 3, 1), (2, 2, 2)])
def test_the_prefix_probability_is_the_sum_over_all_paths(prefix):
    torch.manual_seed(0)
    log_probs, frames = (3 * torch.randn(1, 7, 5)).double().log_softmax(-1), 5  # two are padding
    spelling = defaultdict(float)
    for path in itertools.product(range(5), repeat=frames):
        spelt = tuple(token for token, _ in itertools.groupby(path) if token)
        spelling[spelt] += math.exp(sum(log_probs[0, t, token] for t, token in enumerate(path)))

    scorer = CtcPrefixScorer(lambda x: x, blank=0, end=4)
    state, total = scorer.start(Encoded(log_probs, Padding(torch.tensor([frames]), log_probs))), 0
    for token in prefix:
        scores, state = scorer.score(state, None)
        total += scores[0, 0, token]
        survivors = Survivors(
            torch.tensor([0]), torch.tensor([[0]]), torch.tensor([[token]]), (1, 1)
        )
        state = scorer.select(state, survivors)
    found = (total + scorer.score(state, None)[0][0, 0]).exp().tolist()
    starts = [(*prefix, token) for token in (1, 2, 3)]
    expected = [sum(p for spelt, p in spelling.items() if spelt[: len(s)] == s) for s in starts]
    assert found == pytest.approx([0, *expected, spelling[prefix]], rel=1e-9, abs=0)


def sentence_score(model, lm, encoded, tokens, options):
    """From whole-sentence passes and torch's CTC loss, which the search does not use."""
    inputs, targets = torch.tensor([[4, *tokens]]), torch.tensor([*tokens, 4])
    logits = model.decoder(inputs, model.decoder.project(encoded.frames), encoded.padding.keys)[0]
    score = -(1 - options.ctc_weight) * F.cross_entropy(logits[0], targets, reduction="sum")
    score -= options.lm_weight * F.cross_entropy(lm(inputs)[0][0], targets, reduction="sum")
    if options.ctc_weight:
        lengths = encoded.lengths[0], torch.tensor(len(tokens))
        ctc = F.ctc_loss(model.ctc(encoded.frames)[0], targets[:-1], *lengths, reduction="sum")
        score -= options.ctc_weight * ctc
    return score.item() + options.penalty * len(targets)


@torch.no_grad()
@pytest.mark.parametrize(
    ("ctc_weight", "lm_weight", "penalty", "lm_kind"),
    [
        (0, 0, 0, "default"),
        (1, 0.5, 0, "default"),
        (0.4, 0.7, 1.5, "transformer"),
        (0.5, 0.3, -0.5, "default"),
    ],
)
def test_a_wide_beam_equals_exhaustive_search(toy, ctc_weight, lm_weight, penalty, lm_kind):
    model, lm = sharp_models(SMALL, lm_kind)
    weights = {"ctc_weight": ctc_weight, "lm_weight": lm_weight, "penalty": penalty}
    options = DecodeOptions(beam_size=200, nbest=8, maxlenratio=1, **weights)
    batch = toy.corpus().load([0, 1]).to("cpu", torch.float64)
    batch.feature_lengths[:] = torch.tensor([15, 19])  # three and four encoder frames
    for row, found in enumerate(Recognizer(model, options, LanguageModels(lm))(batch)):
        length = batch.feature_lengths[row : row + 1]
        encoded = model.encoder(batch.features[row : row + 1, :length], length)
        sentences = (s for n in range(3 + row + 1) for s in itertools.product((1, 2, 3), repeat=n))
        scores = {s: sentence_score(model, lm, encoded, s, options) for s in sentences}
        best = sorted(scores, key=scores.get, reverse=True)[:8]
        assert [tuple(hypothesis.tokens) for hypothesis in found] == best
        assert [hypothesis.score for hypothesis in found] == pytest.approx(
            [scores[s] for s in best]
        )


def decode(toy, model, lm=None, **options):
    recognizer = Recognizer(model, DecodeOptions(**{"beam_size": 4} | options), LanguageModels(lm))
    utterances = toy.corpus("dev").utterances
    found = recognizer.recognize([read_matrix(each.features) for each in utterances])
    return {each.id: nbest for each, nbest in zip(utterances, found, strict=True)}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "options", [{"search": "greedy"}, {"ctc_weight": 0.4, "lm_weight": 0.5, "nbest": 3}]
)
def test_the_batch_size_changes_nothing(toy, options, device):
    model, lm = (module.to(device) for module in sharp_models(VOCABULARY))
    alone, *batched = (decode(toy, model, lm, batchsize=size, **options) for size in (1, 0, 3, 100))
    assert len({tuple(nbest[0].tokens) for nbest in alone.values()}) >= 3
    for together in batched:
        for name, nbest in alone.items():
            assert together[name] == [h._replace(score=pytest.approx(h.score)) for h in nbest]


def test_an_lm_of_weight_zero_is_no_lm(toy):
    model, lm = sharp_models(VOCABULARY)
    without = decode(toy, model, ctc_weight=0.5)
    assert decode(toy, model, lm, ctc_weight=0.5, lm_weight=0) == without
    heavy = decode(toy, model, lm, ctc_weight=0.5, lm_weight=5)
    assert any(heavy[name][0].tokens != without[name][0].tokens for name in heavy)


def test_length_limits(toy):
    model, _ = sharp_models(VOCABULARY, mtlalpha=0)
    frames = {u.id: ((u.frames - 1) // 2 - 1) // 2 for u in toy.corpus("dev").utterances}

    def lengths(**options):
        return {name: len(nbest[0].tokens) for name, nbest in decode(toy, model, **options).items()}

    assert lengths(penalty=50, maxlenratio=-3) == dict.fromkeys(frames, 3)
    assert lengths(penalty=50, maxlenratio=0.5) == {name: n // 2 for name, n in frames.items()}
    assert lengths(penalty=-50, minlenratio=0.5, beam_size=200) == {
        name: n // 2 for name, n in frames.items()
    }


def test_greedy_decoding_merges_repeats_drops_blanks_and_ignores_padding():
    log_probs = F.one_hot(torch.tensor([[1, 1, 0, 1, 2, 2, 3]])).float()
    assert best_paths(log_probs, torch.tensor([6]), blank=0) == [[1, 1, 2]]


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({}, [1, 2, 20, 7]),
        ({"beam_size": 40}, [1, 1, 1, 5, 5, 5, 5, 5, 2]),
        ({"batchsize": 16}, [1, 2, 16, 11]),
    ],
)
def test_a_batch_shrinks_with_length_and_beam(options, sizes):
    recognizer = Recognizer(tiny_model(), DecodeOptions(**options))
    batches = list(recognizer.batches([4 * frames + 3 for frames in [5000, 900, 800] + [100] * 27]))
    assert [len(batch) for batch in batches] == sizes
    assert [index for batch in batches for index in batch] == list(range(30))
