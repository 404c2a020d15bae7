"""Both synthesisers, through the interface that they share."""

from itertools import combinations

import pytest
import torch

from asrkit.models.tts.interface import SynthesisOptions, TtsInput
from asrkit.models.tts.monotonic import sum_over_alignments
from tests.helpers import BINS, TINY_TTS, tiny_tts

VARIANTS = [
    {"name": "tacotron2"},
    {"name": "monotonic"},
    {"name": "monotonic", "pause_after_token": True, "states_per_token": 1},
]


def three_pairs():
    """The longest text is not the longest speech, and the padding is not zeros."""
    torch.manual_seed(1)
    script = TtsInput(
        torch.randint(2, 6, (3, 4)), torch.tensor([2, 4, 1]), torch.randn(3, 2 * BINS)
    )
    script = script._replace(voices=script.voices.double())
    return script, torch.randn(3, 51, BINS).double(), torch.tensor([51, 33, 20])


def rows_of(script, rows):
    lengths = script.lengths[rows]
    return TtsInput(script.tokens[rows, : lengths.max()], lengths, script.voices[rows])


@pytest.mark.parametrize("variant", VARIANTS)
def test_an_utterance_costs_the_same_alone_beside_others_and_in_any_order(variant):
    tts, (script, features, lengths) = tiny_tts(**variant).double().eval(), three_pairs()
    together = tts.cost(script, features, lengths)
    assert together.isfinite().all() and len({*together.tolist()}) == 3
    for rows in ([0], [1], [2], [2, 0, 1]):
        speech = features[rows, : lengths[rows].max()]
        alone = tts.cost(rows_of(script, rows), speech, lengths[rows])
        torch.testing.assert_close(alone, together[rows])


@pytest.mark.parametrize("name", TINY_TTS)
def test_the_cost_depends_on_the_text_and_the_voice(name):
    tts, (script, *speech) = tiny_tts(name).double().eval(), three_pairs()
    costs = tts.cost(script, *speech)
    for change in ({"tokens": 7 - script.tokens}, {"voices": -script.voices}):
        assert (tts.cost(script._replace(**change), *speech) != costs).all()


@pytest.mark.parametrize("name", TINY_TTS)
def test_an_empty_or_too_long_text_has_no_finite_cost(name):
    script, features, _ = three_pairs()
    script = script._replace(lengths=torch.tensor([0, 4, 1]))
    costs = tiny_tts(name).double().eval().cost(script, features, torch.tensor([51, 3, 20]))
    assert costs.isinf().tolist() == [True, True, False]


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_sentence_is_said_the_same_alone(variant):
    variant = variant | ({"prenet_dropout_rate": 0} if variant["name"] == "tacotron2" else {})
    tts, (script, _, _) = tiny_tts(**variant).double().eval(), three_pairs()
    options = SynthesisOptions(maxlenratio=7, threshold=1)
    for row, speech in enumerate(tts.synthesize(script, options)):
        (alone,) = tts.synthesize(rows_of(script, [row]), options)
        torch.testing.assert_close(speech, alone)
        assert (speech.alignment.sum(dim=0) - 1).abs().max() < 1e-9


def test_tacotron_says_whether_it_stopped_by_itself():
    tts, (script, _, _) = tiny_tts("tacotron2").double().eval(), three_pairs()
    endless, brief = (
        tts.synthesize(script, SynthesisOptions(maxlenratio=6, threshold=limit)) for limit in (1, 0)
    )
    assert [(len(s.features), s.stopped) for s in endless] == [
        (24, False),
        (36, False),
        (18, False),
    ]
    assert [(len(s.features), s.stopped) for s in brief] == [(3, True)] * 3


def test_the_sum_over_alignments_and_its_gradient_equal_an_enumeration():
    scores = (5 * torch.randn(2, 7, 4).double()).requires_grad_()
    steps, states = torch.tensor([7, 5]), torch.tensor([3, 4])

    def enumerated(row):
        time = torch.arange(steps[row])
        changes = combinations(range(1, steps[row]), int(states[row]) - 1)
        paths = [(time[:, None] >= torch.tensor(moments)).sum(dim=1) for moments in changes]
        return torch.stack([scores[row, time, path].sum() for path in paths]).logsumexp(dim=0)

    results = sum_over_alignments(scores, steps, states), torch.stack([*map(enumerated, (0, 1))])
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(total.sum(), scores) for total in results))
    torch.testing.assert_close(sum_over_alignments(scores.detach(), steps, states), results[1])
