"""`asrkit data import`, on manifests and folders as people bring them."""

import json
import os

import numpy as np
import pytest
import soundfile

from asrkit.bin.main import main
from asrkit.formats.tables import read_table, write_table
from asrkit.text.normalize import Normalization
from tests.helpers import run

CLEAN = 'audio,text,speaker\nw/a.wav,"Yes, ""sir""",ann\nw/b é.wav,no; =1+1,bob\n'
TEXT = {"ann-a": 'Yes, "sir"', "bob-b_é": "no; =1+1"}


def record(path, seconds=0.5):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        soundfile.write(file, np.zeros(int(8000 * seconds)), 8000, format="WAV")


@pytest.fixture
def root(tmp_path):
    record(tmp_path / "w" / "a.wav")
    record(tmp_path / "w" / "b é.wav", 2)
    return tmp_path


@pytest.fixture
def imported(root, capsys):
    """Gives the tables that a source becomes, or the message that refuses it."""

    def call(source, *flags):
        if isinstance(source, str | bytes):
            (root / "list").write_bytes(source.encode() if isinstance(source, str) else source)
            source = root / "list"
        if main(["data", "import", str(source), str(root / "out"), *flags]):
            assert not (root / "out").exists()
            return capsys.readouterr().err
        return {path.name: read_table(path) for path in (root / "out").glob("[!n.]*")}

    return call


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN + CLEAN,
        "sep=;\nAudio;;\n\nSpeaker ID;File Name;Transcript;\n"
        'bob;w\\b e\u0301.wav;"no; =1+1";\n;;;\nann;./w/a.wav;"Yes, ""sir"""',
        'path\tsentence\tspk\nw/a\t"Yes,\n""sir"""\tann\nw/b é.wav\tno; =1+1\tbob'.encode("utf-16"),
        'audio, text, speaker\nw/a.wav, "Yes, ""sir""" , ann\nw/b é.wav, no;\u00a0=1+1, bob\n',
        '{"audio_filepath": "w/a.wav", "text": "Yes, \\"sir\\"", "speaker": "ann", "duration": 9}'
        '\n\n{"speaker": "bob", "audio_filepath": "w/b \\u00e9.wav", "text": "no; =1+1"}',
        json.dumps(
            [
                {"Audio": "w/a.wav", "Text": 'Yes, "sir"', "Speaker": "ann"},
                {"Audio": "w/b é.wav", "Text": "no; =1+1", "Speaker": "bob"},
            ],
            indent=2,
        ),
    ],
)
def test_a_manifest_gives_the_same_tables_however_it_was_saved(imported, root, content):
    assert imported(content) == {
        "wav.scp": {"ann-a": f"{root}/w/a.wav", "bob-b_é": f"{root}/w/b é.wav"},
        "text": TEXT,
        "utt2spk": {"ann-a": "ann", "bob-b_é": "bob"},
        "spk2utt": {"ann": "ann-a", "bob": "bob-b_é"},
        "utt2dur": {"ann-a": "0.5", "bob-b_é": "2"},
    }


@pytest.mark.parametrize("first", ["client_id", "speaker"])
def test_quotes_in_a_tsv_like_common_voices_are_text(imported, root, first):
    sentences = ['"Open', 'and shut"', '"Both," he said', '"""Quoted"" twice"', '"Whole"']
    for number in range(5):
        record(root / "clips" / f"{number}.mp3")
    rows = "".join(f"{'ab' * 64}\t{n}.mp3\t{text}\t2\n" for n, text in enumerate(sentences))
    text = imported(f"{first}\tpath\tsentence\tup_votes\n{rows}")["text"]
    assert [*text.values()] == [*sentences[:3], '"Quoted" twice', '"Whole"']
    assert next(iter(text)) == "ab" * 8 + "-0"


def test_speakers_that_look_alike_and_an_empty_column_are_pointed_out(imported, capsys):
    assert "text" not in imported("audio,speaker,text\nw/a.wav,Ann.,\nw/b é.wav,ann,")
    said = capsys.readouterr().err
    assert "different speakers: Ann. and ann" in said and "has no transcripts" in said


def test_common_voice_is_read_whole(imported, shared):
    assert len(imported(shared / "corpora" / "commonvoice" / "zh-CN")["text"]) == 100


def test_columns_are_chosen_by_name_or_by_number(imported, root):
    flags = ["--audio-column=Datei", "--text-column=Satz", f"--audio-dir={root}/w"]
    assert imported("Datei;text;Satz\na.wav;no;ja", *flags)["text"] == {"a": "ja"}
    flags = ["--audio-column=1", "--text-column=3"]
    assert imported('w/a|1, 2|"one, two', *flags)["text"] == {"a": '"one, two'}


@pytest.mark.parametrize(
    "content",
    [
        "id;audio;start;end\nx;w/b é.wav;0;0,5\ny;w/b é.wav;0:00:01.25;2.005",
        '{"id": "x", "audio": "w/b é.wav", "duration": 0.5}\n'
        '{"id": "y", "audio": "w/b é.wav", "offset": 1.25, "duration": 755e-3}',
    ],
)
def test_times_become_segments(imported, content):
    tables = imported(content)
    assert tables["segments"] == {"x": "b_é 0 0.5", "y": "b_é 1.25 2.005"}
    assert tables["utt2dur"] == {"x": "0.5", "y": "0.75"} and "text" not in tables


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("w/a.wav,yes\nw/b é.wav,clip", "no header names the column"),
        ('audio,text\nw/a.wav,"open\nw/b é.wav,shut"', "list:2: a cell starts with a quote"),
        ("audio,text\nw/a.wav,yes, sir", "list:2: the row has 3 cells"),
        ("audio,text,Text\nw/a.wav,a,b", "two columns named 'text'"),
        ("audio,text\nw/a.wav,yes\nw/a.wav,no", "list:3: 'a.wav' is listed differently at"),
        (b"audio,text\nw/a.wav,caf\xe9", "list:2: this is not UTF-8"),
        ("audio,start,end\nw/a.wav,0,9", "list:2: the segment 0 to 9 s lies past the end"),
        ("audio,start,end\nw/a.wav,0.3,0.2", "list:2: it runs from 0.3 to 0.2"),
        ("audio,start,end\nw/a.wav,,0.2", "list:2: it has an end and no start"),
        ("audio,start\nw/a.wav,soon", "list:2: 'soon' is not a time"),
        ('{"audio": "w/a.wav"}\n{"audio": \n', "list:2: invalid JSON"),
        ('{"audio": "w/a.wav", "text": ["a"]}', "list:1: 'text' must be text"),
        ("audio,text\n", "lists no utterances"),
    ],
)
def test_a_bad_manifest_is_named_with_its_line(imported, content, message):
    assert message in imported(content)


def test_all_bad_rows_are_named_in_one_pass_or_left_out_on_request(imported, root):
    (root / "empty.wav").touch()
    content = CLEAN + "absent.wav,a,b\nempty.wav,a,b\n,a,b\n"
    said = imported(content)
    assert all(
        part in said for part in ("(3)", "list:4", "No such", "list:5", "is empty", "list:6")
    )
    assert imported(content, "--skip-bad")["text"] == TEXT


@pytest.mark.parametrize("name", ["; touch ran |", "; touch ran | ", "x\nu touch ran |\n.wav"])
def test_a_path_never_becomes_a_command(imported, root, monkeypatch, name):
    monkeypatch.chdir(root)
    record(root / "w" / name)
    record(root / "w" / name.strip())
    rows = [{"audio": "w/a.wav", "text": "a\nu b"}, {"audio": f"w/{name}", "text": "b"}]
    assert "cannot stand in wav.scp" in imported(json.dumps(rows))
    for source in (json.dumps(rows), root / "w"):
        entries = imported(source, "--skip-bad")["wav.scp"].values()
        assert {os.path.basename(entry) for entry in entries} <= {"a.wav", "b é.wav"}
        run("fbank", root / "out", root / "features")
    assert not (root / "ran").exists()


def test_a_folder_gives_speakers_and_transcripts(imported, root, capsys):
    corpus = root / "corpus"
    for name in ("Ann Lee/1.wav", "Ann Lee/2.WAV", "bob/1.wav", "bob/$(x).wav"):
        record(corpus / name)
    (corpus / "bob" / "._1.wav").write_text("left by macOS")
    (corpus / "Ann Lee" / "1.txt").write_bytes("one\r\ntwo\r\n".encode("utf-16"))
    (corpus / "bob" / "1.wav.txt").write_text("three")
    (corpus / "bob" / "all.trans.txt").write_text("$(x) four\n")
    tables = imported(corpus)
    assert tables["text"] == {"Ann_Lee-1": "one two", "bob-1": "three", "bob-$(x)": "four"}
    assert [*tables["spk2utt"]] == ["Ann_Lee", "bob"]
    assert "1 utterances without a transcript are left out" in capsys.readouterr().err
    assert imported(corpus, "--empty=keep")["text"]["Ann_Lee-2"] == ""
    tables = imported(corpus, "--no-text", "--speaker-column=none")
    assert "text" not in tables and len(tables["spk2utt"]) == 4


def test_a_data_directory_is_imported_with_absolute_paths(imported, root):
    source = root / "data" / "train"
    write_table(source / "wav.scp", {"a": "w/a.wav", "b": f"cat '{root}/w/b é.wav' |"})
    write_table(source / "text", {"a": "Yes!", "b": "No."})
    write_table(source / "feats.scp", {"a": "stale.ark:1"})
    tables = imported(source, "--normalize=punctuation,upper", "--allow-commands")
    assert tables["wav.scp"]["a"] == f"{root}/w/a.wav" and "feats.scp" not in tables
    assert (tables["text"], tables["utt2dur"]) == ({"a": "YES", "b": "NO"}, {"a": "0.5", "b": "2"})
    assert Normalization.of_directory(root / "out").steps == ("punctuation", "upper")
    imported(source, "--allow-commands")
    assert Normalization.of_directory(root / "out").steps == ()
