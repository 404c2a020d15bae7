import bz2
import gzip
import lzma

import pytest

from asrkit.errors import UserError
from asrkit.formats.arpa import Arpa

ARPA = """\\data\\
ngram 1=4
ngram 2=2

\\1-grams:
-99\t<s>\t-0.3
-0.7\t</s>
-1.4\tA\t-0.2
-6.1\t{word}\t-0.1

\\2-grams:
-0.2\t<s> A
-0.5\tA {word}

\\end\\
"""


@pytest.mark.parametrize(
    "word", ["A\u00a0", "\u3000", "A\u2028B", "A\x85", "A\x0c", "\x1c", "\ufeffA", "1\u202f000"]
)
def test_only_spaces_and_tabs_separate_words(tmp_path, word):
    (tmp_path / "lm").write_text(ARPA.format(word=word), encoding="utf-8")
    arpa = Arpa.read(tmp_path / "lm", ["A", word])
    assert arpa.following[()] == {"<s>": -99, "</s>": -0.7, "A": -1.4, word: -6.1}
    assert arpa.following["A",] == {word: -0.5} and arpa.backoffs[word,] == -0.1


@pytest.mark.parametrize("method", [gzip, bz2, lzma])
def test_it_may_be_compressed_as_for_kenlm(tmp_path, method):
    content = method.compress(ARPA.format(word="B").encode())
    (tmp_path / "lm").write_bytes(content)
    assert Arpa.read(tmp_path / "lm", "AB").following["A",] == {"B": -0.5}
    (tmp_path / "lm").write_bytes(content[:-45])
    with pytest.raises(UserError, match="not whole"):
        Arpa.read(tmp_path / "lm", "AB")


def test_a_header_cannot_hide_a_larger_model(tmp_path):
    (tmp_path / "lm").write_text(ARPA.format(word="B").replace("1=4", "1=2"))
    with pytest.raises(UserError, match="lm:8: it holds more 1-grams than the 2"):
        Arpa.read(tmp_path / "lm", "AB")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A" * 2_000_000, "lm:1: this line has over 1,000,000"),
        (ARPA.replace("2=2", "2=2\nngram 5000=0"), "its order is above 100"),
    ],
    ids=["line", "order"],
)
def test_what_no_language_model_needs_is_refused(tmp_path, text, message):
    (tmp_path / "lm").write_bytes(gzip.compress(text.encode()))
    with pytest.raises(UserError, match=message):
        Arpa.read(tmp_path / "lm", "AB")
