"""The transcriber's loop: drafts go out, and only what was checked comes back."""

import csv
import json
import re
import shutil

import pympi
import pysubs2
import pytest
import soundfile

from asrkit.bin.main import main
from asrkit.formats.datadir import DataDir
from asrkit.formats.editor_files import EDITOR_FORMATS, Annotation, Sentence, extension_of
from asrkit.formats.tables import read_table, write_table
from asrkit.scoring.selection import Candidate, most_worth
from tests.helpers import ROOT, run

pytestmark = pytest.mark.slow
FORMATS = ("eaf", "textgrid", "audacity", "csv", "srt", "vtt")


def opened(path):
    """(start, end, text) as the format's own library reads them."""
    if path.suffix == ".eaf":
        rows = pympi.Eaf(str(path)).get_annotation_data_for_tier("transcript")
        return [(a / 1000, b / 1000, text) for a, b, text in rows]
    if path.suffix == ".TextGrid":
        return [row for row in pympi.TextGrid(path).get_tier(1).get_intervals() if row[2]]
    if path.suffix in (".srt", ".vtt"):
        return [(cue.start / 1000, cue.end / 1000, cue.text) for cue in pysubs2.load(path)]
    with path.open(encoding="utf-8-sig", newline="") as file:
        if path.suffix == ".csv":
            rows = [(row["start"], row["end"], row["text"]) for row in csv.DictReader(file)]
        else:
            rows = list(csv.reader(file, delimiter="\t"))
    return [(float(a), float(b), text) for a, b, text in rows]


def check(path, count=0):
    path.write_bytes(re.sub(rb"\[draft\] ", b"", path.read_bytes(), count=count))


def places(directory):
    data = DataDir.read(directory)
    segments = data.segments.items()
    return sorted(
        (data.recordings[s.recording], s.start, s.end, data.transcripts[n]) for n, s in segments
    )


def origins(folder, number=1):
    return json.loads((folder / f"round{number}.drafts.json").read_text())["sentences"]


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    """Two long recordings."""
    folder = tmp_path_factory.mktemp("speech")
    for name in ("ed.ogg", "zac.ogg"):
        shutil.copy(ROOT / "egs/demo/asr1/corpus/audio" / name, folder)
    return folder


@pytest.fixture
def draft(shipped, speech, tmp_path):
    def make(*words, source=speech):
        model = shipped / "exp/tones/model"
        run("draft", "--model", model, "--minutes", 0.25, source, tmp_path / "rounds", *words)
        return tmp_path / "rounds"

    return make


@pytest.mark.parametrize("form", FORMATS)
def test_drafts_open_in_their_library_and_come_back_where_they_were_said(draft, tmp_path, form):
    folder = draft("--format", form)
    rows, said = opened(path := folder / f"round1.{extension_of(form)}"), origins(folder)
    assert len(rows) > 1 and all(text.startswith("[draft] ") for *_, text in rows)
    assert [row[:2] for row in rows] == [(o["at"], round(o["at"] + o["seconds"], 3)) for o in said]
    assert rows[-1][1] < soundfile.info(folder / "round1.wav").duration
    check(path)
    expected = [
        (o["entry"], o["start"], round(o["start"] + o["seconds"], 3), text.removeprefix("[draft] "))
        for o, (*_, text) in zip(said, rows, strict=True)
    ]
    for number, source in enumerate((folder, path)):
        run("data", "import", source, tmp_path / f"back{number}")
        assert places(tmp_path / f"back{number}") == sorted(expected)


def test_a_rounds_audio_is_that_of_its_origins(draft):
    import soxr

    made, rate = soundfile.read((folder := draft()) / "round1.wav")
    for origin in origins(folder):
        whole, own_rate = soundfile.read(origin["entry"])
        first, count = round(origin["start"] * own_rate), round(origin["seconds"] * own_rate)
        wanted = soxr.resample(whole[first : first + count], own_rate, rate)
        assert made[round(origin["at"] * rate) :][: len(wanted)] == pytest.approx(wanted, abs=0.01)


@pytest.mark.parametrize("form", FORMATS)
def test_an_unchecked_draft_is_no_transcript(draft, tmp_path, capsys, form):
    folder = draft("--format", form)
    assert main(["data", "import", str(folder), str(tmp_path / "back")]) == 1
    assert "drafts is checked" in capsys.readouterr().err
    check(path := folder / f"round1.{extension_of(form)}", count=1)
    run("data", "import", folder, tmp_path / "back")
    assert [text for *_, text in places(tmp_path / "back")] == [opened(path)[0][2]]
    (folder / "round1.drafts.json").unlink()  # the mark holds for any copy
    run("data", "import", path, tmp_path / "copy")
    assert not any("draft" in text for *_, text in places(tmp_path / "copy"))


def test_a_later_round_takes_new_speech_and_replaces_nothing(draft, speech, tmp_path):
    folder = draft()
    before = {path: path.read_bytes() for path in folder.iterdir()}
    write_table(tmp_path / "test/wav.scp", {"zac": speech / "zac.ogg"})
    draft("--format", "csv", "--apart-from", tmp_path / "test")
    assert all(path.read_bytes() == content for path, content in before.items())
    first, second = ({(o["entry"], o["start"]) for o in origins(folder, n)} for n in (1, 2))
    assert second and not first & second and {e for e, _ in second} == {str(speech / "ed.ogg")}
    check(folder / "round1.eaf"), check(folder / "round2.csv")
    run("data", "import", folder, tmp_path / "back")
    assert {place[:2] for place in places(tmp_path / "back")} == first | second


def test_a_person_may_split_and_trim_a_sentence_but_not_join_two(draft, tmp_path, capsys):
    one, other, *_ = origins(folder := draft("--format", "audacity"))
    middle, end = one["at"] + 0.3, one["at"] + one["seconds"]
    labels = (
        f"{one['at'] - 0.2:f}\t{middle:f}\tfirst\n\\\t0.0\t8.0\n{middle:f}\t{end - 0.1:f}\tsecond\n"
    )
    (folder / "round1.labels.txt").write_text(labels.replace(".", ","))
    run("data", "import", folder, tmp_path / "back")
    assert [(b - one["start"], text) for _, _, b, text in places(tmp_path / "back")] == [
        (pytest.approx(0.3), "first"),
        (pytest.approx(one["seconds"] - 0.1), "second"),
    ]
    assert places(tmp_path / "back")[0][1] == one["start"]
    (folder / "round1.labels.txt").write_text(f"{middle:f}\t{other['at'] + 0.3:f}\tboth\n")
    assert main(["data", "import", str(folder), str(tmp_path / "joined")]) == 1
    assert "round1.labels.txt:1: it runs over 2 sentences" in capsys.readouterr().err


def test_a_strangers_origins_run_no_command(draft, tmp_path):
    check((folder := draft()) / "round1.eaf")
    content = json.loads((path := folder / "round1.drafts.json").read_text())
    content["sentences"][0]["entry"] = f"touch {tmp_path}/ran |"
    path.write_text(json.dumps(content))
    assert main(["data", "import", str(folder), str(tmp_path / "back")]) == 1
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("form", EDITOR_FORMATS)
def test_any_text_stays_text(tones, tmp_path, form):
    texts = ['=1+1, "q"', "-ka <b>&amp;", "a\\ng ŋ\t\x01你好", "@x"]
    audio = shutil.copy(tones.audio("s0-00"), tmp_path / "=a.wav")
    sentences = [Sentence(n / 10, (n + 1) / 10, text) for n, text in enumerate(texts)]
    written = EDITOR_FORMATS[form](Annotation(sentences, audio, 0.5, tmp_path))
    (path := tmp_path / f"=a.{extension_of(form)}").write_text(written, encoding="utf-8")
    if form == "csv":
        assert not any(
            re.match("[-=+@]", c) for row in csv.reader(written.split("\n")) for c in row
        )
    run("data", "import", path, tmp_path / "back")
    texts[2] = "a\\ng ŋ 你好"
    assert places(tmp_path / "back") == [
        (str(audio), *s[:2], t) for s, t in zip(sentences, texts, strict=True)
    ]


@pytest.mark.parametrize("form", [*EDITOR_FORMATS, "srt"])
def test_what_transcribe_wrote_is_a_transcript_only_once_it_is_changed(
    shipped, tones, tmp_path, capsys, form
):
    (folder := tmp_path / "talks").mkdir()
    shutil.copy(tones.audio("s0-00"), folder / "a.wav")
    model = shipped / "exp/tones/model"
    run("transcribe", "--model", model, "--format", form, "--output-dir", folder, folder / "a.wav")
    [(start, end, text)] = opened(path := folder / f"a.{extension_of(form)}")
    assert text == tones.transcripts["s0-00"] and 0 <= start < end
    run("data", "import", folder, tmp_path / "as_written")
    assert not (tmp_path / "as_written/text").exists()
    assert main(["data", "import", str(path), str(tmp_path / "alone")]) == 1
    assert "nobody has checked it" in capsys.readouterr().err
    before, _, after = path.read_bytes().rpartition(text.encode())
    path.write_bytes(before + b"mended" + after)
    run("data", "import", path, tmp_path / "back")
    assert [*read_table(tmp_path / "back/text").values()] == ["mended"]


def test_doubt_variety_and_dense_speech_are_chosen():
    candidates = {
        "doubted": Candidate("kayka mushuk shimimi", 0.5, 2),
        "its twin": Candidate("kayka mushuk shimimi", 0.51, 2),
        "other": Candidate("paykuna wasipi tiyan", 0.7, 2),
        "sure": Candidate("alli puncha mashiku", 0.99, 2),
        "music": Candidate("la", 0.05, 2),
    }
    assert most_worth(candidates, 4) == ["doubted", "other"]
    assert sorted(most_worth(candidates, 100)) == sorted(candidates)
