"""People search for the term that they know, and read a line of --help alone."""

import re

import pytest

from asrkit.commands.catalog import COMMANDS, load_command
from asrkit.config.fields import fields_of
from tests.helpers import ROOT

EXPLAINED_IN = {
    "learning rate": "updater.md",
    "mixed precision": "updater.md",
    "semi-supervised": "untranscribed.md",
    "timestamp": "transcribe.md",
    "forced alignment": "data.md",
    "shallow fusion": "decoding.md",
    "Kneser-Ney": "decoding.md",
    "prefix beam search": "decoding.md",
    "voice activity detection": "transcribe.md",
    "LoRA": "fine_tune.md",
    "waveform": "fine_tune.md",
    "speaker embedding": "synthetic_speech.md",
    "REINFORCE": "synthetic_speech.md",
    "real-time factor": "speed.md",
}
POINTS_BACK = re.compile(r"(Its|Their|It|That|And|Or|Likewise|The same|Instead,|More of)\b")


@pytest.mark.parametrize(("term", "page"), EXPLAINED_IN.items())
def test_a_term_is_in_the_glossary_and_where_its_feature_is(term, page):
    for name in (page, "glossary.md"):
        assert term.lower() in (ROOT / "docs" / name).read_text(encoding="utf-8").lower(), name


@pytest.mark.parametrize("name", COMMANDS)
def test_no_help_line_leans_on_the_one_before(name):
    classes = load_command(name).documented_options
    fields = [field for options in classes for field in fields_of(options)]
    assert [f.key for f in fields if not f.help or POINTS_BACK.match(f.help)] == []
