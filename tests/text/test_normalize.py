import pytest

from asrkit.errors import UserError
from asrkit.text.normalize import Normalization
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
