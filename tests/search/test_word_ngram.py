"""A word n-gram model in both beam searches, beside enumeration."""

import itertools
import math
import subprocess
import sys

import pytest
import torch
from torch.nn import functional as F

from asrkit.errors import UserError
from asrkit.formats import arpa
from asrkit.formats.arpa import Arpa
from asrkit.formats.kenlm import KenLm
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.lm import LmOptions
from asrkit.models.padding import Encoded
from asrkit.search.beam import BeamSearch
from asrkit.search.ctc_beam import CtcBeamSearch
from asrkit.search.fusion import LanguageModels
from asrkit.search.joint import Branches
from asrkit.search.ngram import NgramScorer
from asrkit.search.options import DecodeOptions
from asrkit.search.scorers import DecoderScorer
from asrkit.search.word_ngram import WordNgram
from asrkit.search.word_scorer import WordNgramScorer
from asrkit.text.kneser_ney import estimate
from asrkit.text.tokenizers import joiner_for
from tests.helpers import tiny_model

CHARACTERS = Vocabulary(["<blank>", "<space>", "A", "B", "<eos>"])
PIECES = Vocabulary(["<blank>", "▁", "▁A", "▁BA", "A", "B", "<eos>"])
WHOLE_WORDS = Vocabulary(["<blank>", "A", "AB", "BB", "<eos>"])
TEXT = ["A AB", "BA A AB", "A A", "AB BA B", "ABA", "B A AB A"]
MODEL = estimate(map(str.split, TEXT), 3)
LISTED = ["A", "AB", "BA", "BB"]  # the model lacks the last
KINDS = {"open": {}, "closed": {"closed_vocabulary": True}, "listed": {}}
WEIGHTS = {"word_ngram_weight": 0.7, "word_bonus": 2.5, "unknown_letter_cost": 0.4}


def words_score(words, kind="open"):
    """From the definition of a back-off model, with whole histories."""
    allowed = {"open": words, "closed": MODEL.unigrams, "listed": LISTED}[kind]
    if not all(word in allowed for word in words):
        return -math.inf
    names = ["<s>", *(word if word in MODEL.unigrams else "<unk>" for word in words), "</s>"]
    score = 0
    for at in range(1, len(names)):
        context = tuple(names[:at])
        while names[at] not in MODEL.following.get(context, {}):
            score, context = score + MODEL.backoffs.get(context, 0), context[1:]
        score += MODEL.following[context][names[at]]
    letters = sum(len(word) for word in words if word not in MODEL.unigrams and kind == "open")
    return 0.7 * (score * math.log(10) - 0.4 * letters) + 2.5 * len(words)


def words_of(vocabulary, tokens):
    return joiner_for(vocabulary.units)(vocabulary.decode(tokens)).split()


def steps(scorer, tokens):
    """The score of each token in turn, and of the end."""
    vocabulary, state, scores = scorer.ngram.vocabulary, scorer.first_state, []
    for token in [*vocabulary.encode(tokens), vocabulary.end]:
        assert scorer.scores_after(state).max() <= scorer.highest_score + 1e-9
        scores.append(scorer.scores_after(state)[token])
        state = scorer.advance(state, token)
    return scores


def ctc_scores(log_probs, sentences):
    lengths = torch.tensor([len(tokens) for tokens in sentences])
    targets = torch.tensor([token for tokens in sentences for token in tokens])
    repeated = log_probs[:, None].expand(-1, len(sentences), -1)
    frames = torch.full_like(lengths, len(log_probs))
    return -F.ctc_loss(repeated, targets, frames, lengths, reduction="none")


def all_sentences(vocabulary, longest):
    ids = vocabulary.encode(vocabulary.units)
    return [list(s) for n in range(longest + 1) for s in itertools.product(ids, repeat=n)]


def assert_best_of(found, sentences, scores):
    best = sorted(zip(scores, sentences, strict=True), reverse=True)[: len(found)]
    assert len(found) == 5 and [h.tokens for h in found] == [tokens for _, tokens in best]
    assert [h.score for h in found] == pytest.approx([float(score) for score, _ in best])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("vocabulary", [CHARACTERS, PIECES, WHOLE_WORDS], ids=["a", "▁a", "word"])
def test_ctc_prefix_beam_search_equals_an_exhaustive_one(vocabulary, kind):
    torch.manual_seed(0)
    log_probs = (2 * torch.randn(2, 5, len(vocabulary))).double().log_softmax(-1)
    lms = LanguageModels(words=WordNgram(MODEL, vocabulary, LISTED if kind == "listed" else None))
    wide = {"beam_size": 4000, "beam_threshold": 1000, "nbest": 5, "penalty": -0.3}
    options = DecodeOptions(ctc_weight=1, **wide, **WEIGHTS, **KINDS[kind])
    search = Branches(lambda x: x, None, vocabulary).search(options, lms, timed=False)
    assert isinstance(search, CtcBeamSearch)
    found = search(Encoded.of(log_probs, torch.tensor([5, 3])))
    for nbest, frames in zip(found, (log_probs[0], log_probs[1, :3]), strict=True):
        sentences = all_sentences(vocabulary, len(frames))
        fused = [words_score(words_of(vocabulary, s), kind) - 0.3 * (len(s) + 1) for s in sentences]
        assert_best_of(nbest, sentences, ctc_scores(frames, sentences).numpy() + fused)


@torch.no_grad()
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("ctc_weight", [0.4, 1])
@pytest.mark.parametrize("vocabulary", [CHARACTERS, PIECES], ids=["a", "▁a"])
def test_the_joint_search_with_a_neural_lm_equals_an_exhaustive_one(vocabulary, ctc_weight, kind):
    """The bonus is large enough for a search that stopped as if scores only fell to miss."""
    model = tiny_model(vocabulary).double().eval()
    lm = LmOptions(layer=1, unit=8).build(len(vocabulary)).double().eval()
    encoded = model.encoder(torch.randn(1, 31, 12).double(), torch.tensor([31]))
    lms = LanguageModels(
        lm, None, WordNgram(MODEL, vocabulary, LISTED if kind == "listed" else None)
    )
    wide = {"beam_size": 800, "nbest": 5, "maxlenratio": -4, "pre_beam_ratio": 0}
    options = DecodeOptions(ctc_weight=ctc_weight, lm_weight=0.2, **wide, **WEIGHTS, **KINDS[kind])
    search = Branches(model.ctc, DecoderScorer(model.decoder), vocabulary).search(
        options, lms, False
    )
    assert isinstance(search, BeamSearch)

    sentences, end = all_sentences(vocabulary, 4), vocabulary.end
    inputs = torch.tensor([[end, *s] + [end] * (4 - len(s)) for s in sentences])
    targets = torch.tensor([[*s, end] + [-100] * (4 - len(s)) for s in sentences])
    sources = model.decoder.project(encoded.frames), encoded.padding.keys
    scores = ctc_weight * ctc_scores(model.ctc(encoded.frames)[0], sentences)
    for weight, logits in (1 - ctc_weight, model.decoder(inputs, *sources)), (0.2, lm(inputs)):
        scores -= weight * F.cross_entropy(logits[0].mT, targets, reduction="none").sum(dim=1)
    fused = [words_score(words_of(vocabulary, s), kind) for s in sentences]
    assert_best_of(search(encoded)[0], sentences, scores.numpy() + fused)


@pytest.mark.parametrize(
    ("vocabulary", "counts"),
    [
        (CHARACTERS, {"<space>": 4, "A": 4, "B": 2}),
        (PIECES, {"▁A": 3, "▁BA": 1, "B": 1}),
        (WHOLE_WORDS, {"A": 2, "AB": 1}),  # it cannot spell BA
    ],
)
def test_the_prior_is_each_tokens_share_of_the_words(vocabulary, counts):
    chances = {"A": 0.4, "AB": 0.2, "BA": 0.2, "</s>": 0.2}
    model = Arpa(1, {(): {word: math.log10(chance) for word, chance in chances.items()}})
    shares = {token: count / sum(counts.values()) for token, count in counts.items()}
    wanted = [1, *(shares.get(token, 1 / len(vocabulary)) for token in vocabulary.units), 1]
    assert WordNgram(model, vocabulary).token_log_prior == pytest.approx([*map(math.log, wanted)])


@pytest.mark.parametrize("with_neural_lm", [False, True])
def test_both_searches_divide_by_the_prior(with_neural_lm):
    torch.manual_seed(0)
    lm = LmOptions(layer=1, unit=8).build(len(CHARACTERS)).double().eval()
    lms = LanguageModels(lm if with_neural_lm else None, None, WordNgram(MODEL, CHARACTERS))
    posteriors = torch.randn(1, 6, len(CHARACTERS)).double().softmax(-1)
    divided = posteriors / torch.from_numpy(lms.words.token_log_prior).exp().sqrt()

    @torch.no_grad()
    def best(probabilities, scale):
        options = DecodeOptions(ctc_weight=1, ctc_prior_scale=scale, **WEIGHTS)
        search = Branches(torch.log, None, CHARACTERS).search(options, lms, timed=False)
        ((found,),) = search(Encoded.of(F.normalize(probabilities, 1, -1), torch.tensor([6])))
        return [*found.tokens, found.score]

    assert best(posteriors, 0.5) == pytest.approx(best(divided, 0))
    assert best(posteriors, 0.5) != pytest.approx(best(posteriors, 0))


def scorer_of(model, vocabulary=CHARACTERS, listed=None, **options):
    return WordNgramScorer(WordNgram(model, vocabulary, listed), DecodeOptions(**WEIGHTS | options))


def ctc_search(text, ngram, noise=0.0, **options):
    """Decode frames that say `text`, in which _ is a blank. `noise` blurs them."""
    vocabulary = ngram.vocabulary
    said = torch.tensor(
        [vocabulary.tokens.index({" ": "<space>", "_": "<blank>"}.get(c, c)) for c in text]
    )
    logits = 30 * F.one_hot(said, len(vocabulary)) / (1 + noise)
    search = Branches(lambda x: x.log_softmax(-1), None, vocabulary).search(
        DecodeOptions(ctc_weight=1, **options), LanguageModels(words=ngram), timed=True
    )
    return search(Encoded.of(logits[None], torch.tensor([len(text)])))[0][0]


def test_a_letter_is_scored_at_once_by_all_the_words_that_it_may_begin():
    scorer = scorer_of(MODEL, closed_vocabulary=True, word_ngram_weight=1, word_bonus=0)
    *_, first, second, _ = steps(scorer, ["B", "A", "<space>", "A", "<space>", "A", "B"])
    p = {word: 10 ** MODEL.score(("BA", "A"), word) for word in ("A", "AB", "ABA")}
    assert math.exp(first) == pytest.approx(p["A"] + p["AB"] + p["ABA"])
    assert math.exp(first + second) == pytest.approx(p["AB"] + p["ABA"])


def test_a_narrow_beam_mends_a_spelling_and_times_it():
    ngram = WordNgram(MODEL, CHARACTERS, ["ABA", "B"])
    best = ctc_search("_BB _AB_BA__", ngram, noise=5, beam_size=2)
    assert words_of(CHARACTERS, best.tokens) == ["B", "ABA"]
    assert [span.start for span in best.spans[:3]] == [1, 3, 5] and best.spans[-1].end == 10


def test_speech_that_stops_within_a_listed_word_keeps_its_earlier_words():
    best = ctc_search("B_ _AB", WordNgram(MODEL, CHARACTERS, ["ABABABAB", "B"]), beam_size=1)
    assert words_of(CHARACTERS, best.tokens) == ["B"]


def test_an_ngram_of_tokens_adds_its_own_scores():
    tokens = NgramScorer(estimate([["A", "<space>", "B"]], 2), CHARACTERS)
    lms = LanguageModels(None, tokens, WordNgram(MODEL, CHARACTERS))
    options = DecodeOptions(ctc_weight=1, ngram_weight=0.3, beam_size=99, **WEIGHTS)
    log_probs = (5.0 * F.one_hot(torch.tensor([2, 1, 3]), 5)).log_softmax(-1)
    search = Branches(lambda x: x, None, CHARACTERS).search(options, lms, timed=False)
    ((best,),) = search(Encoded.of(log_probs[None], torch.tensor([3])))
    pairs = itertools.pairwise(["<s>", "A", "<space>", "B", "</s>"])
    expected = 0.3 * sum(tokens.model.following[a,][b] for a, b in pairs) + words_score(["A", "B"])
    assert best.score == pytest.approx(expected + ctc_scores(log_probs, [[2, 1, 3]]).item())


@pytest.mark.parametrize(("letters", "case"), [("AB", str.lower), ("ab", str), ("aBAb", str.lower)])
def test_words_take_the_recognisers_case(letters, case):
    model = estimate([case(line).split() for line in TEXT], 3)
    scorer, (a, b, *_) = scorer_of(model, Vocabulary.of_units(["<space>", *letters])), letters
    assert sum(steps(scorer, [a, b, "<space>", b])) == pytest.approx(words_score(["AB", "B"]))


def test_of_words_that_differ_in_case_the_likeliest_counts():
    model = estimate([["ab"], ["Ab", "Ab", "Ab"], ["AB"]], 1)
    assert WordNgram(model, CHARACTERS).score((), "AB") == math.log(10) * model.unigrams["Ab"]


def test_without_unk_an_unknown_word_is_as_likely_as_the_rarest():
    model = Arpa(1, {(): {"<s>": -99, "A": -0.5, "B": -2.0, "</s>": -0.5}})
    expected = 0.7 * (-2.5 * math.log(10) - 0.4 * 2) + 2.5
    assert sum(steps(scorer_of(model), "AB")) == pytest.approx(expected)


def test_words_that_cannot_be_spelt_are_counted_and_named(caplog):
    ngram = WordNgram(MODEL, Vocabulary.of_units(["▁A", "B", "BA"]), ["A", "BA", "ABA", "AA", "É"])
    assert ngram.lexicon.words == ["A", "ABA"]
    assert "cannot spell 3 of the 5 words, which are left out: BA, AA, É" in caplog.text


@pytest.mark.parametrize(
    ("text", "tokens", "message"),
    [
        ("да нет", CHARACTERS.units, "lm: the recogniser can spell none of its words, such as да"),
        ("A <space> B", CHARACTERS.units, "lm: it is over the recogniser's tokens"),
        ("你好 好 你们", "你好们", "neither <space> nor subwords"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(tmp_path, text, tokens, message):
    estimate([text.split()], 2).write(tmp_path / "lm")
    with pytest.raises(UserError, match=message):
        WordNgram.read(tmp_path / "lm", None, Vocabulary.of_units(tokens))


@pytest.mark.parametrize("form", ["probing", "trie", "large"])
def test_kenlm_holds_binary_and_large_models(kenlm, peer, tmp_path, monkeypatch, form):
    MODEL.write(path := tmp_path / "lm.arpa")
    if form == "large":
        monkeypatch.setattr(arpa, "MAX_NGRAMS", 10)
    else:
        subprocess.run([peer("build_binary"), form, path, path := tmp_path / "lm"], check=True)
    ngram = WordNgram.read(path, None, CHARACTERS)
    assert isinstance(ngram.model, KenLm) and ngram.lexicon.words == ["A", "AB", "ABA", "B", "BA"]
    scorer = WordNgramScorer(ngram, DecodeOptions(**WEIGHTS))
    for tokens in all_sentences(CHARACTERS, 5):
        score = sum(steps(scorer, CHARACTERS.decode(tokens)))
        assert score == pytest.approx(words_score(words_of(CHARACTERS, tokens)), abs=1e-4)


def test_a_binary_model_says_what_it_needs(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "kenlm", None)
    (tmp_path / "lm").write_bytes(b"mmap lm http://kheafield.com/code format version 5\n\0\xff")
    with pytest.raises(UserError, match=r"lm is binary .* 'asrkit\[kenlm\]'"):
        WordNgram.read(tmp_path / "lm", None, CHARACTERS)
