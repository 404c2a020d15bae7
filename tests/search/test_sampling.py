"""The samplers and the policy loss, against enumeration on a tiny model."""

from collections import Counter
from itertools import product

import pytest
import torch
from torch.nn import functional as F

from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.padding import Encoded
from asrkit.objectives.policy import policy_loss
from asrkit.search.sampling import CtcNbest, CtcSampler, DecoderSampler
from tests.helpers import BINS, tiny_model

VOCABULARY = Vocabulary.of_units("A")
FRAMES, DRAWS = [2, 3], 12_000


def setting(kind):
    """A sampler, what it hears, its head, and each transcript's probability for each utterance."""
    model = tiny_model(VOCABULARY).double().eval()
    with torch.no_grad():
        encoded = model.encoder(torch.randn(2, 15, BINS).double(), torch.tensor([11, 15]))
    assert encoded.lengths.tolist() == FRAMES
    if kind == "ctc":
        exact = [ctc_probabilities(model.ctc, encoded.frames[r, :n]) for r, n in enumerate(FRAMES)]
        return CtcSampler(model.ctc, 0), encoded, model.ctc.ctc_lo, exact
    decoder = model.decoder
    exact = [decoder_probabilities(decoder, encoded.frames[r, :n]) for r, n in enumerate(FRAMES)]
    return (
        DecoderSampler(decoder, VOCABULARY.end, VOCABULARY.end),
        encoded,
        decoder.output_layer,
        exact,
    )


def ctc_probabilities(head, frames):
    probs, totals = head(frames).exp(), Counter()
    for path in product(range(len(VOCABULARY)), repeat=len(frames)):
        spelt = tuple(t for t, before in zip(path, (0, *path), strict=False) if t and t != before)
        totals[spelt] += probs[range(len(frames)), path].prod()
    return totals


def decoder_probabilities(decoder, frames):
    """A transcript with as many tokens as there are frames is cut off without its end."""
    end, totals = VOCABULARY.end, {}
    sources, mask = decoder.project(frames[None]), torch.ones(1, 1, 1, len(frames), dtype=bool)
    for length in range(len(frames) + 1):
        for spelt in product(range(end), repeat=length):
            probs = decoder(torch.tensor([[end, *spelt]]), sources, mask)[0][0].softmax(dim=-1)
            drawn = [*spelt, end][: len(frames)]
            totals[spelt] = probs[range(len(drawn)), drawn].prod()
    return totals


def cost(utterance, transcript):
    return float((sum(transcript) + utterance) % 3 + len(transcript))


@pytest.mark.parametrize("kind", ["ctc", "attention"])
def test_samples_come_from_the_policy(kind):
    sampler, encoded, _, exact = setting(kind)
    samples = sampler(encoded, DRAWS)
    for row, probabilities in enumerate(exact):
        drawn = [tuple(t) for t in samples.transcripts[row * DRAWS : (row + 1) * DRAWS]]
        counts, expected = Counter(drawn), {t: p.item() for t, p in probabilities.items()}
        assert sum(expected.values()) == pytest.approx(1)
        assert {t: counts[t] / DRAWS for t in expected} == pytest.approx(expected, abs=0.015)
        assert samples.log_probs[row].exp().tolist() == pytest.approx([expected[t] for t in drawn])


@pytest.mark.parametrize("kind", ["ctc", "attention"])
def test_the_sampled_gradient_is_that_of_the_expected_cost(kind):
    sampler, encoded, head, exact = setting(kind)
    expected_cost = sum(p * cost(row, t) for row, each in enumerate(exact) for t, p in each.items())
    samples = sampler(encoded, 2 * DRAWS)
    costs = torch.tensor([cost(i // (2 * DRAWS), t) for i, t in enumerate(samples.transcripts)])
    # In pairs, where a baseline that included the sample itself would halve the gradient.
    loss = policy_loss(samples.log_probs.view(-1, 2), costs.view(-1, 2)) / DRAWS
    (true,), (sampled,) = (torch.autograd.grad(x, head.weight) for x in (expected_cost, loss))
    assert (sampled - true).norm() < 0.04 * true.norm()


def test_an_nbest_list_has_each_transcript_once_and_the_likeliest_first():
    sampler, encoded, _, exact = setting("ctc")
    count = 20
    samples = CtcNbest(sampler.head, VOCABULARY)(encoded, count)
    for row, probabilities in enumerate(exact):
        wanted = {t: p.item() for t, p in probabilities.items() if VOCABULARY.end not in t}
        order = sorted(wanted, key=wanted.get, reverse=True)
        assert [*map(tuple, samples.transcripts[row * count :][: len(order)])] == order
        filling = [0] * (count - len(order))
        assert samples.log_probs[row].exp().tolist() == pytest.approx(
            [*map(wanted.get, order), *filling]
        )


def test_an_nbest_list_takes_each_views_likeliest_in_turn_and_scores_them_on_the_first():
    def saying(*tokens):
        frames = 4 * F.one_hot(torch.tensor([tokens]), 5).float()
        return Encoded.of(frames, torch.tensor([len(tokens)]))

    nbest = CtcNbest(lambda frames: frames.log_softmax(dim=-1), Vocabulary.of_units("AB"))
    samples = nbest(saying(2, 0), 2, saying(0, 3, 0))
    assert samples.transcripts == [[2], [3]] and samples.log_probs[0, 1] < -3
    too_long = nbest(saying(2, 0), 8, saying(3, 0, 3))
    assert [3, 3] not in too_long.transcripts and too_long.log_probs.isfinite().sum() > 4
