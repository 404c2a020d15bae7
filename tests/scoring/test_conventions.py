"""A model is not charged for punctuation and digits that the references do not use."""

import json

import pytest

from asrkit.commands.inference import directory_recognition
from asrkit.commands.inference.decode_dir import ReferenceOptions, write_transcripts_and_scores
from asrkit.formats.data_json import write_entries
from asrkit.formats.tables import read_table, write_table
from asrkit.formats.transcripts import Passage, Transcript
from asrkit.inference.recordings import Result
from asrkit.scoring.conventions import in_conventions_of
from asrkit.stored.scores import read_scores
from tests.helpers import run


@pytest.mark.parametrize(
    ("said", "heard", "expected"),
    [
        ("IT'S TWENTY ONE", "“It’s 21.”", "It's twenty one"),
        ("it’s well-known", "It's well-known - yes!", "It’s well-known yes"),
        ("its five percent", "It's 5%?", "It's five percent"),
        ("U. S. A. ONE", "U. S. A., 1!", "U. S. A. one"),
        ("il y a dix mille cas", "Il y a 10 000 cas.", "Il y a dix mille cas"),
        ("zwölf tage", "12 Tage …", "zwölf Tage"),
        ("siku mbili", "Siku 2.", "Siku 2"),
        ("room 21", "Room 21.", "Room 21"),
        ("我有三本书", "我有3本，书。", "我有三本书"),
        ("<unk> ka:ta 'a", "<unk> ka:ta, 'a [x.y]", "<unk> ka:ta 'a [x.y]"),
        ("Yes, two of them.", "Yes; 2 of them!", "Yes; two of them!"),
        ("你好，世界。", "你好！世界", "你好！世界"),
    ],
)
def test_a_hypothesis_is_written_as_its_references_are(said, heard, expected):
    assert in_conventions_of({"u": said}, {"u": heard}) == {"u": expected}


def test_a_stray_mark_or_digit_is_no_convention():
    references = {str(n): "yes we have two of them" for n in range(20)} | {"odd": "no, mp3"}
    hypotheses = dict.fromkeys(references, "yes, we have 2 of them.") | {"odd": "no, mp3."}
    assert in_conventions_of(references, hypotheses) == references


def test_a_mark_that_the_references_use_as_often_is_still_an_error():
    references, hypotheses = {"a": "BOYS' TOYS", "b": "BOYS"}, {"a": "BOYS TOYS", "b": "BOYS'"}
    assert in_conventions_of(references, hypotheses) == hypotheses


def test_a_stated_language_spells_numbers_that_are_wrong_too():
    assert in_conventions_of({"u": "ishkay"}, {"u": "3"}, "es") == {"u": "tres"}
    assert in_conventions_of({"u": "ishkay"}, {"u": "3"}, "qu") == {"u": "3"}


SAID, HEARD = "YES TWENTY ONE CATS", "Yes, 21 bats."


def test_the_original_and_the_fine_tuned_model_are_charged_for_words_alone(
    tmp_path, monkeypatch, capsys
):
    for table, value in {"wav.scp": "u.wav", "utt2spk": "s", "text": SAID}.items():
        write_table(tmp_path / "data" / table, {"u": value})
    heard = {"u": Result(Transcript((Passage(HEARD, 0, 1, ()),)), False)}
    monkeypatch.setattr(directory_recognition, "recognize_directory", lambda *_: heard)
    original, tuned = (tmp_path / name / "decode_test" for name in ("original", "tuned"))
    run("evaluate", "--model=any", tmp_path / "data", original)
    write_transcripts_and_scores(results(), tuned, ReferenceOptions())
    assert [read_scores(each)["word"]["errors"] for each in (original, tuned)] == [1, 1]
    assert read_table(original / "ref.txt") == {"u": SAID}
    write_table(original / "hyp.txt", {"u": HEARD})  # as an earlier release left it
    run("compare", original, tuned, "--sets=test")
    assert " tie " in capsys.readouterr().out


def results():
    return {"u": {"output": [{"text": SAID, "token": SAID, "rec_token": HEARD}], "utt2spk": "s"}}


def test_espnet1s_scoring_takes_hypotheses_as_they_are(tmp_path):
    write_entries(tmp_path / "data.1.json", results())
    run("gather", tmp_path)
    assert read_scores(tmp_path)["word"]["errors"] == 4


def test_files_are_scored_as_they_are_unless_they_are_normalised(tmp_path, capsys):
    write_table(tmp_path / "ref", {"u": "il y a dix mille personnes"})
    write_table(tmp_path / "hyp", {"u": "Il y a 10\u202f000 personnes."})
    score = "score", f"--ref={tmp_path}/ref", f"--hyp={tmp_path}/hyp", "--json"
    run(*score)
    out, err = capsys.readouterr()
    assert json.loads(out)["errors"] == 3 and "--normalize" in err
    run(*score, "--normalize=numbers", "--language=fr")
    assert json.loads(capsys.readouterr().out)["errors"] == 0
