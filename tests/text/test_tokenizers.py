import re

import pytest

from asrkit.bin.main import main
from asrkit.formats.tables import write_table
from asrkit.formats.vocabulary import Vocabulary
from asrkit.text.tokenizers import Characters, UnitOptions, joiner_for
from tests.helpers import run

SENTENCES = ["THE CAT SAT <noise>", "A CAFÉ THAT SEATS ²", "我们 的 猫", "THE SEA", ""]


@pytest.fixture
def text(tmp_path):
    write_table(tmp_path / "text", {f"id{n}": sentence for n, sentence in enumerate(SENTENCES)})
    (tmp_path / "symbols").write_text("<noise>\n")
    return tmp_path / "text"


@pytest.mark.parametrize("units", ["char", "word", "bpe", "unigram"])
def test_units_spell_the_transcript_again(text, tmp_path, units):
    model = tmp_path / "pieces" if units in ("bpe", "unigram") else None
    flags = [f"--units={units}", f"--nlsyms={tmp_path}/symbols", f"--bpemodel={model or ''}"]
    run("dict", *flags, "--nbpe=19", text, tmp_path / "dict")
    tokenizer = UnitOptions(units=units, bpemodel=model, nlsyms=tmp_path / "symbols").build()
    vocabulary = Vocabulary.read(tmp_path / "dict")
    assert "<noise>" in vocabulary and not any(
        "d" in token for token in vocabulary.tokens
    )  # no ids
    for sentence in SENTENCES:
        tokens = vocabulary.decode(vocabulary.encode(tokenizer.split(sentence)))
        assert joiner_for(vocabulary.tokens)(tokens) == sentence


def test_an_id_without_a_transcript_is_no_text_for_a_language_model(tmp_path):
    (tmp_path / "text").write_text("u1\nu2 か\u3099\u3000猫\n", encoding="utf-8")
    run("tokenize", tmp_path / "text", tmp_path / "out")
    assert (tmp_path / "out").read_text(encoding="utf-8") == "が <space> 猫\n"


def test_characters_spell_a_space_as_espnet_does():
    assert Characters().split("A BC") == ["A", "<space>", "B", "C"]


@pytest.mark.parametrize("units", ["bpe", "unigram"])
@pytest.mark.parametrize("size", [3, 5000])
def test_an_impossible_size_gives_the_range_that_works(text, tmp_path, capsys, units, size):
    def make(pieces):
        flags = [f"--units={units}", f"--bpemodel={tmp_path}/pieces", f"--nbpe={pieces}"]
        return main(["dict", *flags, str(text), str(tmp_path / "dict")])

    assert make(size) == 1
    smallest, largest = map(
        int, re.search(r"allows (\d+) to (\d+)", capsys.readouterr().err).groups()
    )
    assert [make(n) for n in (smallest - 1, smallest, largest, largest + 1)] == [1, 0, 0, 1]


def test_examples_tell_one_letter_words_from_characters():
    assert joiner_for("AB", [("AB", "A B")])("BA") == "B A"
    assert joiner_for("AB", [("AB", "AB")])("BA") == "BA"


def test_subwords_are_known_from_references_in_capitals_though_nothing_was_recognised():
    assert joiner_for((), [(["▁c", "▁b", "e"], "C BE")])(["▁c", "▁b", "e"]) == "c be"
