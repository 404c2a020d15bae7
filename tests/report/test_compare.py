"""`asrkit compare` and `asrkit results`, and the error rate that leads."""

import json
import re

import pytest

from asrkit.bin.main import main
from asrkit.commands.inference.decode_dir import write_word_scores
from asrkit.commands.inference.pack import _scores_of
from asrkit.formats.decode_dirs import leading_errors
from asrkit.formats.tables import write_table
from asrkit.recipes.suggestions import Suggestions
from asrkit.stored.scores import write_scores
from asrkit.text.normalize import Normalization
from tests.helpers import run


def decode(experiment, name, way, wrong):
    directory = experiment / f"decode_{name}_model.acc.best_{way}"
    write_table(directory / "ref.txt", {f"u{n}": "A" for n in range(100)})
    write_table(directory / "hyp.txt", {f"u{n}": "AB"[n < wrong] for n in range(100)})
    write_scores(directory, {"errors": wrong}, {})


def test_of_several_ways_of_decoding_dev_chooses(tmp_path, capsys):
    first, second = tmp_path / "first", tmp_path / "second"
    for where in [(first, "lm", 30, 40), (second, "lm", 10, 20), (second, "nolm", 11, 2)]:
        decode(where[0], "dev_de", where[1], where[2])
        decode(where[0], "test_de", where[1], where[3])
    run("compare", first, second)
    out, err = capsys.readouterr()
    assert re.search(r"second +\| +10.00 \| +20.00 \| +-50.0% ", out) and "best_lm" in err
    run("compare", first, "--control", second)
    assert re.search(r"first +\| +30.00 \| +40.00 \| +\+100.0% ", capsys.readouterr().out)

    assert main(["compare", str(first), str(second), "--sets", "test_de"]) == 1
    assert "cannot itself choose" in capsys.readouterr().err
    (tmp_path / "third" / "results").mkdir(parents=True)
    assert main(["compare", str(first), str(tmp_path / "third")]) == 1
    assert "third: no set has been scored" in capsys.readouterr().err


def scored(directory, said, heard):
    sides = ({f"u{n}": text for n in range(20)} for text in (said, heard, "speaker"))
    write_word_scores(*sides, Normalization(), directory)
    return directory


def as_version_1(directory, cer):
    scores = json.loads((directory / "score.json").read_text())
    del scores["unit"], scores["char"]["spaces"]
    scores["char"]["error_rate"] = cer
    (directory / "score.json").write_text(json.dumps(scores | {"asrkit_format": 1}))


def printed(capsys, *command):
    """Each row of the table by its name, as its cells by their headings."""
    run(*command)
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}


@pytest.mark.parametrize("heard", ["a b", "a c"])
def test_the_same_hypotheses_tie(tmp_path, capsys, heard):
    for name in ("control", "placebo"):
        scored(tmp_path / name / "decode_test", "a b", heard)
    row = printed(capsys, "compare", tmp_path / "control", tmp_path / "placebo")["placebo"]
    assert (row["change on test"], row["p"]) == ("tie", "1.000")


@pytest.mark.parametrize("is_old", [False, True])
def test_the_cer_leads_everywhere_for_thai(tmp_path, capsys, is_old):
    """The second has fewer wrong characters, and more wrong phrases."""
    said = "กากากากา ขาขา"
    first = scored(tmp_path / "first" / "decode_test", said, "มีมีมีมี ขาขา")
    second = scored(tmp_path / "second" / "decode_test", said, "กากากากี ขาขี")
    if is_old:
        as_version_1(second, 100 / 6)
    row = printed(capsys, "compare", first.parent, second.parent)["second"]
    assert [*row.items()][:2] == [("test CER %", "16.67"), ("change on test", "-75.0%")]
    assert row["test WER %"] == "100.00"
    row = printed(capsys, "results", second)["decode_test"]
    assert (row["characters"], row["CER %"], row["95 % interval"]) == (
        "240",
        "16.67",
        "16.7 to 16.7",
    )
    assert leading_errors(second) < leading_errors(first)
    assert _scores_of((second,))["test"]["unit"] == "char"
    run("report", second.parent, "--out", tmp_path / "page.html")
    assert "<small>CER</small> <b>16.67</b>" in (tmp_path / "page.html").read_text()
    assert "| Sum/Avg |     20     240 |" in (second / "result.char.txt").read_text()


def test_dev_chooses_among_ways_of_decoding_chinese_by_its_characters(tmp_path, capsys):
    for way, heard in {"a": "一一一一", "b": "我们的狗"}.items():
        for name in ("dev", "test"):
            scored(tmp_path / "asr" / f"decode_{name}_model.{way}", "我们的猫", heard)
    assert printed(capsys, "compare", tmp_path / "asr")["asr"]["test CER %"] == "25.00"


@pytest.mark.parametrize("text", ["น้ำเย็น", "ພາສາລາວ", "ភាសាខ្មែរ", "မြန်မာစာ", "我 们 的 a"])
def test_unspaced_scripts_are_suggested_characters_and_no_word_ngram(text):
    variables = Suggestions(3600, [text] * 100).variables()
    assert (variables["units"], variables["word_ngram_order"]) == ("char", 0)


def test_a_cer_that_was_stored_without_spaces_is_marked_or_counted_again(tmp_path, capsys):
    old, new = (scored(tmp_path / name / "decode_test", "ab cd", "abcd") for name in ("old", "new"))
    as_version_1(old, cer=0)
    rows = printed(capsys, "results", old, new)
    assert [row["CER %"] for row in rows.values()] == ["0.0*", "20.0"]
    rows = printed(capsys, "compare", old.parent, new.parent)
    assert [row["test CER %"] for row in rows.values()] == ["20.00", "20.00"]
    assert [_scores_of((each,))["test"]["char"]["spaces"] for each in (old, new)] == [False, True]
    run("report", old.parent, new.parent, "--out", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "CER 0.0*" in page and "CER 20.0<" in page and "without the spaces" in page
