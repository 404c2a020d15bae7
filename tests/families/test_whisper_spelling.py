"""Whisper's CTC branch over letters: its loss, and its part in the search."""

import math

import pytest
import torch
from torch.nn import functional as F

from asrkit.config import Settings
from asrkit.data.batch import Segment, SpeechBatch, Window, WindowBatch
from asrkit.families.registry import hub_family
from asrkit.families.whisper.spelling import LETTERS
from asrkit.models.masking import with_frequencies_varied
from asrkit.models.padding import Encoded
from asrkit.search.options import DecodeOptions
from tests.whisper import save_whisper


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    save_whisper(directory := tmp_path_factory.mktemp("whisper"), timestamps=True)
    return directory


@pytest.fixture
def model(source):
    options = {"pretrained_model": str(source), "letter_ctc_weight": 0.3, "true_length": True}
    settings = Settings.from_stored(options | {"language": "en"}, "test")
    torch.manual_seed(1)
    return hub_family(str(source)).start(settings, 1, None)[0].double().eval()


def tokens_of(model, text):
    return model.vocabulary.encode(model.tokenizer.split(text))


def ctc_log_prob(log_probs, letters):
    lengths = [len(log_probs)], [len(letters)]
    return -F.ctc_loss(log_probs[:, None], torch.tensor([[*letters]]), *lengths, reduction="sum")


@pytest.mark.parametrize(
    ("text", "letters"),
    [("Hello, B!", b" hello b"), ("ña 21", b" \xb1a 21"), ("да", b" \xb4\xb0"), ("?!", b" ")],
)
def test_only_what_is_spoken_is_spelt(model, text, letters):
    tokens = tokens_of(model, text)
    assert model.spelling.letters_of([*tokens, model.vocabulary.end]) == letters
    assert bytes(filter(None, model.spelling.table[tokens].flatten().tolist())) == letters


def test_each_utterance_of_a_window_is_aligned_with_its_own_frames(model):
    first, second = tokens_of(model, "a b"), tokens_of(model, "hello")
    windows = [
        Window([Segment(0.1, 0.5, first), Segment(0.7, 1.3, second)], cut_off=1.5),
        Window([]),
        Window([Segment(0, 0.1, second)]),  # of too few frames
    ]
    encoded = Encoded.of(torch.randn(3, 100, 16).double(), torch.tensor([100, 40, 5]))
    plain = SpeechBatch.of(["a", "b", "c"], torch.zeros(3, 1, 1), torch.ones(3), [[], [], []])
    log_probs = model.spelling(encoded)
    expected = ctc_log_prob(log_probs[0, :30], b" a b") + log_probs[1, :40, 0].sum()
    expected += ctc_log_prob(log_probs[0, 30:75], b" hello")
    loss = model.spelling.loss(WindowBatch(**vars(plain), windows=windows), encoded)
    assert loss.item() == pytest.approx(-expected.item())


@pytest.mark.parametrize("beam_size", [1, 3])
@torch.no_grad()
def test_a_hypothesis_scores_the_weighted_sum_of_both_branches(model, beam_size):
    model.choose_language([])
    encoded = Encoded.of(torch.randn(3, 60, 16).double(), torch.tensor([60, 45, 31]))
    options = DecodeOptions(beam_size=beam_size, nbest=beam_size, ctc_weight=0.4, maxlenratio=-6)
    alone, end, checked = model.attention, model.vocabulary.end, 0
    for row, nbest in enumerate(model.search(options)(encoded)):
        log_probs = model.spelling(encoded.row(row))[0]
        for tokens, score, *_ in nbest:
            said = torch.tensor([[model.vocabulary.start, *tokens]])
            logits = alone.decoder.teacher_forced(said, None, encoded.row(row))[0, :, : end + 1]
            attention = logits.log_softmax(dim=-1)[range(len(tokens) + 1), [*tokens, end]].sum()
            ctc = ctc_log_prob(log_probs, model.spelling.letters_of(tokens))
            assert score == pytest.approx(float(0.6 * attention + 0.4 * ctc), rel=1e-5)
            checked += 1
    assert checked >= 3


@torch.no_grad()
def test_ctc_overrules_a_decoder_that_knows_nothing(model):
    model.choose_language([])
    path = [0, *b"  a", 0, *b" hel", 0, *b"l", 0]
    frames = F.one_hot(torch.tensor([path]), LETTERS).double()
    model.spelling.forward = lambda _: (30 * frames).log_softmax(dim=-1)
    is_silent, logits = ~model.spelling.table.any(dim=1), model.decoder.logits
    is_silent[model.vocabulary.end] = False  # of marks CTC knows nothing either
    model.decoder.logits = lambda states: logits(states) - 100 * is_silent
    encoded = Encoded.of(torch.randn(1, len(path), 16).double(), torch.tensor([len(path)]))

    def letters(**options):
        search = model.search(DecodeOptions(ctc_weight=0.9, pre_beam_ratio=1000, **options))
        return model.spelling.letters_of(search(encoded)[0][0].tokens)

    assert letters(beam_size=4) == b" a hell" != letters(search="greedy")


def test_an_export_leaves_the_branch_out(model, source, tmp_path):
    model.choose_language([])
    family = hub_family(str(source))
    family.export(model.float(), "transformers", tmp_path, None, False)
    assert not hasattr(family.open(str(tmp_path)).model, "spelling")


def test_frequencies_are_stretched_within_the_limit_and_two_bands_masked():
    torch.manual_seed(0)
    ramp = torch.arange(1.0, 81)[None, :, None].expand(200, 80, 3)
    varied = with_frequencies_varied(ramp, 0.1)[..., 0]
    factors = ((varied[:, 1:70] - 1) / torch.arange(1, 70)).where(varied[:, 1:70] > 0, math.nan)
    typical = factors.nanmedian(dim=1, keepdim=True).values
    assert (factors - typical).nan_to_num().abs().max() < 1e-4
    assert 0.9 <= typical.min() < 0.91 and 1.09 < typical.max() <= 1.1
    assert 24 < (varied == 0).sum(dim=1).max() <= 32
