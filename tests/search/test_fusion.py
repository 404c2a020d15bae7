"""Word and n-gram language models in the search, and the pre-beam."""

import gzip
import math

import pytest
import torch

from asrkit.errors import UserError
from asrkit.formats.arpa import Arpa
from asrkit.formats.vocabulary import Vocabulary
from asrkit.inference.recognizer import Recognizer
from asrkit.models.lm import LmOptions
from asrkit.models.padding import Encoded
from asrkit.search.fusion import LanguageModels
from asrkit.search.lookahead import LookAheadScorer, WordLm
from asrkit.search.ngram import NgramScorer
from asrkit.search.options import DecodeOptions
from asrkit.search.scorers import Survivors
from tests.helpers import VOCABULARY, tiny_model

CHARACTERS = Vocabulary.of_units(["<space>", *"ABC"])
PIECES = Vocabulary.of_units(["▁", "▁A", "▁AB", "▁C", "A", "B", "BC", "C"])
WORDS = Vocabulary(["<blank>", "<unk>", "CAB", "A", "ABC", "AB", "BA", "<eos>"])  # not sorted
ARPA = """\
A toolkit's own remarks may come first.

\\data\\
ngram 1=7
ngram 2=4
ngram 3=2

\\1-grams:
-2.0\t<unk>
-99\t<s>\t-0.3
-0.9\t</s>
-0.5\tA\t-0.2
-0.6\tB\t-0.4
-0.7\tC
-1.5\tZ\t-0.1

\\2-grams:
-0.1\t<s> A\t-0.05
-0.25\tA B\t-0.15
-0.35\tB </s>
-0.45\tZ A

\\3-grams:
-0.02\t<s> A B
-0.03\tA B A

\\end\\
"""


@torch.no_grad()
def walk(scorer, vocabulary, tokens):
    """Return the score of each token in turn, and of the end."""
    state, scores, last = scorer.start(Encoded(torch.zeros(1, 1, 1), None)), [], vocabulary.end
    first = torch.zeros(1, 1, dtype=torch.long)
    for token in [*vocabulary.encode(tokens), vocabulary.end]:
        step, state = scorer.score(state, first + last)
        assert step.max() <= 1e-12
        scores.append(step[0, 0, token].item())
        state, last = scorer.select(state, Survivors(first[0], first, first + token, (1, 1))), token
    return scores


def word_lm(kind="seq_rnn"):
    torch.manual_seed(0)
    network = LmOptions(model_module=kind, layer=2, unit=8, att_unit=8).build(len(WORDS))
    network.decoder.weight.data *= 4
    return WordLm(network.double().eval(), WORDS)


def word_log_probs(lm, words):
    ids = WORDS.encode(words)
    logits, _ = lm.network(torch.tensor([[WORDS.end, *ids]]))
    return logits[0].log_softmax(dim=1)[range(len(ids) + 1), [*ids, WORDS.end]]


@pytest.mark.parametrize("kind", ["seq_rnn", "transformer"])
@pytest.mark.parametrize(
    ("vocabulary", "tokens"),
    [
        (CHARACTERS, "A B <space> A <space> C A B <space> B A"),
        (PIECES, "▁AB ▁A ▁C A B ▁ B A"),
        (PIECES, "▁A B ▁ A ▁ C A B ▁ B A"),
    ],
)
def test_the_tokens_of_listed_words_add_up_to_the_word_lms_score(vocabulary, tokens, kind):
    lm = word_lm(kind)
    scores = walk(LookAheadScorer(lm, vocabulary), vocabulary, tokens.split())
    assert sum(scores) == pytest.approx(word_log_probs(lm, ["AB", "A", "CAB", "BA"]).sum().item())


def test_a_token_is_scored_at_once_and_an_unlisted_word_pays_once():
    lm = word_lm()
    first, second, leaving, free, _ = walk(LookAheadScorer(lm, CHARACTERS), CHARACTERS, "ABBA")
    p = {word: word_log_probs(lm, [word])[0].exp().item() for word in ("A", "AB", "ABC", "<unk>")}
    assert math.exp(first) == pytest.approx(p["A"] + p["AB"] + p["ABC"])
    assert math.exp(first + second) == pytest.approx(p["AB"] + p["ABC"])
    assert (math.exp(leaving), free) == (pytest.approx(1e-4 * p["<unk>"]), 0)


def test_a_word_lm_needs_tokens_that_show_where_words_end():
    with pytest.raises(UserError, match="needs <space> or subwords"):
        LookAheadScorer(word_lm(), VOCABULARY)


@pytest.fixture
def arpa(tmp_path):
    (tmp_path / "lm.arpa").write_text(ARPA)
    return tmp_path / "lm.arpa"


def test_an_n_gram_backs_off_and_scores_a_missing_token_as_unknown(arpa, caplog):
    scorer = NgramScorer.read(arpa, VOCABULARY)
    assert "lacks D" in caplog.text
    assert walk(scorer, VOCABULARY, "ABAB") == pytest.approx([-0.1, -0.02, -0.03, -0.25, -0.5])
    assert walk(scorer, VOCABULARY, "ACDB") == pytest.approx([-0.1, -0.95, -2.0, -0.6, -0.35])


def test_an_arpa_file_may_be_gzipped_or_come_from_windows(arpa, tmp_path):
    (tmp_path / "lm.gz").write_bytes(gzip.compress(ARPA.encode()))
    (tmp_path / "lm.txt").write_bytes(ARPA.replace("\n", "\r\n").encode("utf-8-sig"))
    plain, *others = (Arpa.read(tmp_path / n, "ABC") for n in ("lm.arpa", "lm.gz", "lm.txt"))
    assert others == [plain, plain] and ("Z",) not in plain.following


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARPA[: ARPA.index("-0.03")].encode(), "promises 2 3-grams and holds 1"),
        (ARPA.replace("A B A", "A B").encode(), r"lm.arpa:25: expected .* 3 words"),
        (ARPA.replace("-0.7", "nan").encode(), "lm.arpa:14: expected"),
        (ARPA.replace("2=4", "2=4000000000").encode(), "at most 30,000,000"),
        (ARPA.lower().encode(), "lacks the tokens A, B, C, D"),
        (gzip.compress(ARPA.encode())[:-30], "not whole"),
        (b"mmap lm http://kheafield.com/code format version 5\n\0\xff", "binary format"),
        (b"A B C\n", "not an ARPA file"),
    ],
    ids=range(8),
)
def test_an_unusable_n_gram_file_is_named(arpa, content, message):
    arpa.write_bytes(content)
    with pytest.raises(UserError, match=message):
        NgramScorer.read(arpa, VOCABULARY)


@torch.no_grad()
def test_a_batched_search_adds_each_hypothesis_its_own_lm_scores(toy, arpa):
    arpa.write_text(ARPA.replace("Z", "<space>"))
    model, lm = tiny_model(CHARACTERS, mtlalpha=1).double().eval(), word_lm("transformer")
    ngram, batch = NgramScorer.read(arpa, CHARACTERS), toy.corpus().load([0, 1, 2])
    options = {"ctc_weight": 1, "lm_weight": 0.3, "ngram_weight": 0.7, "penalty": 2.0}
    search = DecodeOptions(beam_size=6, nbest=4, **options)
    encoded = model.encoder(batch.features.double(), batch.feature_lengths)
    found = Recognizer(model, search, LanguageModels(lm, ngram)).search(encoded)
    assert any(best.tokens.count(2) > 1 for best, *_ in found)  # several words
    for nbest, log_probs, frames in zip(
        found, model.ctc(encoded.frames), encoded.lengths, strict=True
    ):
        for ids, score, *_ in nbest:
            tokens, lengths = CHARACTERS.decode(ids), (frames, torch.tensor(len(ids)))
            expected = -torch.nn.functional.ctc_loss(
                log_probs, torch.tensor(ids), *lengths, 0, "sum"
            )
            expected += 0.3 * sum(walk(LookAheadScorer(lm, CHARACTERS), CHARACTERS, tokens))
            expected += 0.7 * sum(walk(ngram, CHARACTERS, tokens)) + 2.0 * (len(ids) + 1)
            assert score == pytest.approx(expected.item())


@torch.no_grad()
def test_ctc_chooses_only_among_what_the_decoder_proposes(toy):
    model, batch = tiny_model().eval(), toy.corpus().load([0])
    model.decoder.output_layer.bias[[2, 3]] += 5
    model.ctc.ctc_lo.bias[4] += 30

    def said(**options):
        search = DecodeOptions(beam_size=1, maxlenratio=-1, **{"ctc_weight": 0.5} | options)
        return Recognizer(model, search)(batch)[0][0].tokens

    assert said(pre_beam_ratio=2) in ([2], [3])
    assert said(pre_beam_ratio=0) == said(pre_beam_ratio=2, ctc_weight=1) == [4]


def test_a_word_lm_makes_the_default_batch_small():
    model, options = tiny_model(CHARACTERS), DecodeOptions(beam_size=10)
    sizes = (
        max(map(len, Recognizer(model, options, LanguageModels(lm)).batches([23] * 99)))
        for lm in (None, word_lm())
    )
    assert [*sizes] == [64, 8]
