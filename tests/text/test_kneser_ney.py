"""`asrkit ngram` beside KenLM."""

import logging
import random
import subprocess

import pytest

from asrkit.bin.main import main
from asrkit.errors import UserError
from asrkit.formats.arpa import Arpa
from asrkit.text import kneser_ney
from asrkit.text.kneser_ney import estimate
from tests.helpers import run

TINY = "A B\nB A B\nA\nC\n"


def zipf_text(sentences, seed=0):
    """It ends in a new word, since lmplz's discounts take the newest word's plain count."""
    choose, ranks = random.Random(seed), range(1, 600)
    weights = [rank**-1.3 for rank in ranks]
    lines = (choose.choices(ranks, weights, k=choose.randint(1, 9)) for _ in range(sentences))
    return "".join(" ".join(f"w{rank}" for rank in line) + "\n" for line in lines) + "last\n"


def estimated(directory, text, order, name="ours.arpa"):
    (directory / "text").write_text(text)
    run("ngram", "--order", order, directory / "text", directory / name)
    return Arpa.read(directory / name)


@pytest.mark.parametrize(
    ("text", "order"),
    [(zipf_text(500), order) for order in (1, 2, 3, 4)] + [(TINY, 3)],
    ids=range(5),
)
def test_the_model_is_that_of_lmplz(peer, tmp_path, text, order):
    ours, theirs = estimated(tmp_path, text, order), tmp_path / "theirs.arpa"
    command = [peer("lmplz"), f"--order={order}", "--memory=20M", "--vocab_estimate=1000"]
    command += ["--discount_fallback"] * (text == TINY)  # so the other's discounts are estimated
    subprocess.run([*command, "--arpa", theirs], input=text.encode(), check=True)
    theirs = Arpa.read(theirs)
    theirs.unigrams["<s>"] = ours.unigrams["<s>"]  # which is never predicted
    assert ours.following.keys() == theirs.following.keys()
    for context, scores in theirs.following.items():
        assert ours.following[context] == pytest.approx(scores, abs=1e-5)
    assert ours.backoffs == pytest.approx(theirs.backoffs, abs=1e-5)


def test_scores_are_kenlms(kenlm, tmp_path):
    ours = estimated(tmp_path, zipf_text(500), 4)
    theirs = kenlm.Model(str(tmp_path / "ours.arpa"))
    for sentence in zipf_text(200, seed=1).splitlines():
        context, scores = ours.start, []
        for word in [*sentence.split(), "</s>"]:
            word = word if word in ours.unigrams else "<unk>"
            scores.append(ours.score(context, word))
            context = ours.after(context, word)
        assert scores == pytest.approx([s for s, _, _ in theirs.full_scores(sentence)], abs=1e-5)


@pytest.mark.parametrize("order", [1, 3, 6])
@pytest.mark.parametrize(
    "text", ["A", "A A A\n" * 9, TINY, "A <unk> B", zipf_text(40)], ids=range(5)
)
def test_probabilities_sum_to_one_however_small_the_text(text, order):
    model = estimate(map(str.split, text.splitlines()), order)
    assert all(model.counts().values())
    for context in [*model.following, ("unseen",)]:
        assert sum(10 ** model.score(context, word) for word in model.unigrams) == pytest.approx(1)


def test_fixed_discounts_are_mentioned(caplog):
    with caplog.at_level(logging.INFO, "asrkit"):
        estimate([["A"]], 2)
    assert "2-grams give no valid discounts" in caplog.text


def test_marks_blank_lines_and_gzip_change_nothing(tmp_path):
    marked = "".join(f"<s> {line} </s>\r\n\r\n" for line in TINY.splitlines())
    assert estimated(tmp_path, "\ufeff" + marked, 3, "lm.gz") == estimated(tmp_path, TINY, 3)
    assert (tmp_path / "lm.gz").read_bytes().startswith(b"\x1f\x8b")


def test_an_empty_text_is_refused(tmp_path, capsys):
    (tmp_path / "text").write_text("\n")
    assert main(["ngram", str(tmp_path / "text"), str(tmp_path / "lm")]) == 1
    assert "no sentence" in capsys.readouterr().err and not (tmp_path / "lm").exists()


def test_a_text_past_the_limit_is_not_read_to_its_end(monkeypatch):
    monkeypatch.setattr(kneser_ney, "MAX_NGRAMS", 50)
    sentences = ([str(number)] for number in range(100))
    with pytest.raises(UserError, match="over 50 different n-grams"):
        estimate(sentences, 2)
    assert next(sentences)
