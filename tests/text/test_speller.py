"""Spelling another model's transcripts whole, or not at all."""

import pytest

from asrkit.formats.vocabulary import Vocabulary
from asrkit.text.speller import Speller

LETTERS = ["<space>", "'", *"ABDINOT"]
SUBWORDS = ["▁", "▁A", "▁AN", "NT", "N", "T", "A"]


@pytest.mark.parametrize(
    ("units", "text", "tokens"),
    [
        (LETTERS, " Don\u2019t, Bob!", "D O N ' T <space> B O B"),
        (LETTERS, "a-b", "A <space> B"),
        (LETTERS, "Bob 2", ""),
        (LETTERS, "bébé", ""),
        (LETTERS, "...", ""),
        ([*"Aab,", "<space>"], "Ab, ba.", "A b , <space> b a"),
        (["go", "left"], "Go left.", "go left"),
        (["go", "left"], "Go right.", ""),
        (list("你好吗"), "你好\uff0c好吗\uff1f", "你 好 好 吗"),
        (SUBWORDS, "Ant, Anna.", "▁A NT ▁AN N A"),
    ],
)
def test_text_takes_the_models_case_and_marks(units, text, tokens):
    vocabulary = Vocabulary.of_units(units)
    speller = Speller(vocabulary, None, examples=["▁A ▁A NT ▁AN"])
    assert vocabulary.decode(speller.whole(text)) == tokens.split()
