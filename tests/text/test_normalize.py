import re
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asrkit.errors import UserError
from asrkit.text.normalize import Normalization, NormalizationOptions
from tests.helpers import run


@pytest.mark.parametrize(
    ("steps", "text", "expected"),
    [
        ("", "A\u00a0b\u3000e\u0301!", "A b é!"),
        ("lower", "ÉTÉ Straße <NOISE>", "été straße <NOISE>"),
        ("upper", "straße <unk>", "STRASSE <unk>"),
        (
            "punctuation",
            "“Don’t,” she said—'well-known' [laugh]",
            "Don't she said well known [laugh]",
        ),
        ("punctuation", "¿3.5%? 1,000. R&D", "3.5% 1,000 R&D"),
        ("punctuation", "你好，「世界」。 네,좋아요", "你好世界 네 좋아요"),
        ("punctuation", "यह हिंदी है।", "यह हिंदी है"),
        ("tags", "a <noise> b [laugh] a<b", "a b a<b"),
        ("no-nfc lower", "E\u0301\u00a0\uf900", "e\u0301 \uf900"),
        ("language=tr lower", "ISPARTA İZMİR <NOISE>", "ısparta izmir <NOISE>"),
        ("language=az upper", "qız ilə", "QIZ İLƏ"),
        ("language=tr no-nfc lower", "I\u0307", "i"),
        ("language=lt lower", "Ì", "i\u0307\u0300"),
        ("language=lt upper", "i\u0307\u0300", "Ì"),
        ("nfkc lower", "ＡＢ１ ﬁ", "ab1 fi"),
    ],
)
def test_steps(steps, text, expected):
    normalize = Normalization(tuple(steps.split()))
    assert normalize(text) == expected == normalize(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0 7 42 1,200 2,000,000", "zero seven forty-two one thousand two hundred two million"),
        ("3.05, .5 and -4.", "three point zero five, point five and minus four."),
        ("the 1st, 22nd and 1,000th", "the first, twenty-second and one thousandth"),
        ("1984 1990s 80's", "nineteen eighty-four nineteen nineties eighties"),
        ("1,984", "one thousand nine hundred and eighty-four"),
        ("$1 $2.50 £0.01 €0", "one dollar two dollars fifty cents one penny zero euros"),
        ("$1.5 million, $1984", "one point five million dollars, one thousand nine hundred and "
         "eighty-four dollars"),
        ("5% 0.5 % 10-15%", "five percent zero point five percent ten fifteen percent"),
        ("7:05 12:30 7:00 7:00 p.m.", "seven oh five twelve thirty seven o'clock seven p.m."),
        ("0351 3-2-7 3,2,7", "zero three five one three two seven three two seven"),
        ("555-1234 32-27", "five five five one two three four three two two seven"),
        ("1914-1918", "nineteen fourteen nineteen eighteen"),
        ("MP3 3D 5-year-old 5star ２", "MP three three D five-year-old five star two"),
        pytest.param("1" * 5000, " ".join(["one"] * 5000), id="endless"),
        ("<spk1> $ % - one: 1", "<spk1> $ % - one: one"),
    ],
)  # fmt: skip
def test_english_numbers(text, expected):
    assert Normalization(("numbers",))(text) == expected


def numbers_in(language):
    return NormalizationOptions(normalize=("numbers",), language=language).build()


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("fr-CA", "1.200 et 3,5 %", "mille deux cents et trois virgule cinq %"),
        ("de", "1984, 007", "neunzehnhundertvierundachtzig, null null sieben"),
        ("ja", "2024年", "二千二十四年"),
        *(("fr", f"10{space}000.", "dix mille.") for space in " \u00a0\u2009\u202f"),
        ("fr", "2 500,5 et 1 000 000", "deux mille cinq cents virgule cinq et un million"),
        ("fr", "en 2000 300 fois, 3.5", "en deux mille trois cents fois, trois virgule cinq"),
        ("fr", "1 12 et 2 1000", "un douze et deux mille"),
        ("ru", "10 000", "десять тысяч"),
        ("de", "10'000, 10’000, 10.000", "zehntausend, zehntausend, zehntausend"),
        ("de-CH", "1.250", "eins Komma zwei fünf"),
        ("es", "1.200 y 3,5", "mil doscientos y tres coma cinco"),
        ("es_MX", "1,200 y 3.5", "mil doscientos y tres punto cinco"),
        ("it", "3,05", "tre virgola zero cinque"),
        ("tr", "3,05", "üç virgül sıfır beş"),
        ("cy", "3.5", "tri pwynt pump"),
        ("en", "10 000, 1,00,000", "ten thousand, one hundred thousand"),
        ("en", "5 100, 5\u202f100", "five one hundred, five thousand one hundred"),
        ("en", "١٬٠٠٠٫٥", "one thousand point five"),
    ],
)
def test_numbers_in_other_languages(language, text, expected):
    assert numbers_in(language)(text) == expected


def test_a_language_without_words_for_numbers_is_refused():
    with pytest.raises(UserError, match="cannot be spelt in the language 'sw'"):
        numbers_in("sw")


@settings(deadline=None)
@given(st.text(st.characters(exclude_categories=["Nd"])))
def test_text_without_digits_is_unchanged_by_numbers(text):
    assert Normalization(("numbers",))(text) == Normalization()(text)


@settings(deadline=None)
@given(st.text("0123456789.,:-$%sth ２"), st.sampled_from(["en", "de", "ru", "tr", "ja", "ar"]))
def test_no_digit_is_left(text, language):
    assert not re.search(r"\d", numbers_in(language)(text))


@pytest.mark.parametrize("steps", [*permutations(("upper", "punctuation", "numbers"))])
def test_written_text_becomes_spoken_text_in_any_order_of_steps(steps):
    spoken = {
        "Mark’s seen the well-known elephant.": "MARK'S SEEN THE WELL KNOWN ELEPHANT",
        "0351": "ZERO THREE FIVE ONE",
        "3, 2, 2, 7.": "THREE TWO TWO SEVEN",
        "It's 2:00, and -21.": "IT'S TWO O'CLOCK AND MINUS TWENTY ONE",
    }
    assert [*map(Normalization(steps), spoken)] == [*spoken.values()]


def test_an_unknown_step_is_named():
    with pytest.raises(UserError, match="'lowercase' is not a step"):
        Normalization(("lowercase",))


def test_plain_text_is_tokenised_whole(tmp_path):
    (tmp_path / "text").write_bytes("Yes, sir.\r\n\r\n...\r\nYes\r\n".encode("utf-16"))
    flags = "--plain", "true", "--units", "word", "--normalize", "lower,punctuation"
    run("tokenize", *flags, tmp_path / "text", tmp_path / "out")
    assert (tmp_path / "out").read_text() == "yes sir\nyes\n"


def test_scoring_normalises_both_sides_on_request(tmp_path, capsys):
    (tmp_path / "ref").write_text("u Yes, sir\n")
    (tmp_path / "hyp").write_text("u yes sir.\n")
    for steps, rate in (("none", "100.00"), ("punctuation", "0.00")):
        run("score", f"--ref={tmp_path}/ref", f"--hyp={tmp_path}/hyp", f"--normalize={steps}")
        assert capsys.readouterr().out.startswith(f"WER {rate} %")
