"""Other toolkits' data sets: Lhotse's manifests, and Hugging Face's Parquet."""

import gzip
import io
import json
import shlex

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

from asrkit.formats.datadir import DataDir
from asrkit.formats.segments import Segment
from asrkit.formats.tables import read_table
from asrkit.importing.records import read_records
from tests.helpers import run
from tests.media import read_entry


def save(path, rows):
    content = "".join(json.dumps(row) + "\n" for row in rows).encode()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def recording(source="talk.flac", kind="file", **more):
    sources = [{"type": kind, "channels": [0], "source": source}]
    extent = {"sampling_rate": 8000, "num_samples": 120_000, "duration": 15.0}
    return {"id": "r", "sources": sources, **extent, **more}


def supervision(name, start, duration):
    labels = {"text": f"said {name}", "speaker": "ann", "recording_id": "r", "channel": 0}
    return {"id": name, "start": start, "duration": duration, **labels}


def cut(start, duration, supervisions, audio=None):
    content = {"supervisions": supervisions, "recording": audio or recording(), "type": "MonoCut"}
    return {"id": f"cut{start}", "start": start, "duration": duration, "channel": 0, **content}


def mixed(*tracks):
    tracks = [{"cut": each, "type": each["type"], "offset": offset} for offset, each in tracks]
    return {"id": "mixed", "tracks": tracks, "type": "MixedCut"}


@pytest.mark.parametrize("extension", ["jsonl", "jsonl.gz"])
def test_cuts_and_supervisions_give_the_same_directory(folder, imported, extension):
    save(folder / f"x_recordings_dev.{extension}", [recording()])
    said = [supervision("a", 1.5, 2), supervision("b", 4.1, 2.2), supervision("c", 11, 1)]
    save(folder / f"x_supervisions_dev.{extension}", said)
    data = imported(folder)
    assert data.segments == {
        "a": Segment("talk", 1.5, 3.5),
        "b": Segment("talk", 4.1, 6.3),
        "c": Segment("talk", 11, 12),
    }
    assert (data.transcripts["b"], data.speakers["b"]) == ("said b", "ann")
    padding = {"id": "pad", "duration": 3, "type": "PaddingCut"}
    windows = [  # which part b between them
        cut(1, 4, [supervision("a", 0.5, 2), supervision("b", 3.1, 2.2)]),
        cut(5, 4, [supervision("b", -0.9, 2.2)]),
        mixed((0, cut(11, 1, [supervision("c", 0, 1)])), (1, padding)),
    ]
    for source in (
        folder / f"x_recordings_dev.{extension}",
        save(folder / f"c.{extension}", windows),
    ):
        assert imported(source).tables == data.tables


def test_recordings_alone_and_bare_cuts_are_untranscribed_speech(folder, imported, refusal):
    data = imported(save(folder / "recordings.jsonl", [recording()]))
    assert (data.segments, data.transcripts) == ({"r": Segment("r")}, None)
    assert imported(save(folder / "a.jsonl", [cut(1, 2, [])])).segments == {
        "cut1": Segment("talk", 1, 3)
    }
    assert "without recordings" in refusal(save(folder / "b.jsonl", [supervision("a", 0, 1)]))


def test_lhotses_commands_are_run_only_on_request(folder, imported, refusal, monkeypatch):
    monkeypatch.chdir(folder)
    command = f"touch ran; cat {shlex.quote(str(folder / 'talk.flac'))}"
    faster = {"transforms": [{"name": "Speed", "kwargs": {"factor": 1.1}}]}
    for audio, message in [
        (recording(command, "command"), "--allow-commands"),
        (recording(command + " |"), "cannot stand in wav.scp"),
        (recording("$(touch ran)'; touch ran; '.wav", **faster), "No such file"),
        (recording("s3://bucket/a.wav", "url"), "a source of type 'url'"),
        (recording(transforms=[{"name": "Volume"}]), "the transform Volume"),
        ({"id": "r", "duration": 1}, "it lacks 'sources'"),
    ]:
        said = refusal(save(folder / "cuts.jsonl", [cut(0, 1, [], audio)]))
        assert "cuts.jsonl:1: " in said and message in said
    assert not (folder / "ran").exists()
    save(folder / "cuts.jsonl", [cut(0, 1, [], recording(command, "command"))])
    assert [*imported(folder / "cuts.jsonl", "--allow-commands").recordings.values()] == [
        f"{command} |"
    ]


def test_a_mixture_and_a_broken_archive_are_named(folder, refusal):
    path = save(folder / "cuts.jsonl.gz", [mixed((0, cut(0, 2, [])), (1, cut(5, 2, [])))])
    assert "the cut is a mixture" in refusal(path)
    path.write_bytes(path.read_bytes()[:-20])
    assert "cuts.jsonl.gz: cannot be read" in refusal(path)


def test_each_of_lhotses_channels_may_be_a_file(folder, imported, refusal):
    soundfile.write(folder / "pair.flac", np.zeros((120_000, 2)), 8000)
    audio = recording()
    audio["sources"].append({"type": "file", "channels": [1, 2], "source": "pair.flac"})
    said = [
        supervision("a", 0, 1) | {"channel": 2},
        supervision("b", 1, 1) | {"channel": [0, 1, 2]},
    ]
    path = save(folder / "cuts.jsonl", [cut(0, 2, said, audio) | {"channel": [0, 1, 2]}])
    assert "Choose one with --channel" in refusal(path)
    expected = {"a": Segment("pair", 0, 1, channel=1), "b": Segment("talk", 1, 2)}
    assert imported(path, "--channel=0").segments == expected


@pytest.mark.parametrize("speed", [1, 0.9])
def test_what_is_exported_is_imported_as_it_was(tones, tmp_path, imported, speed):
    run("data", "copy", f"--speed={speed}", tones.directory, tmp_path / "data")
    run("data", "export", tmp_path / "data", tmp_path / "lhotse")
    original = DataDir.read(tmp_path / "data")
    for source in (tmp_path / "lhotse", tmp_path / "lhotse" / "recordings.jsonl.gz"):
        assert imported(source).tables == original.tables
    first = json.loads(gzip.decompress(source.read_bytes()).splitlines()[0])
    assert first["num_samples"] == len(read_entry(original.recordings[first["id"]])[0])


def tone(level):
    soundfile.write(file := io.BytesIO(), np.full(4000, level), 8000, format="FLAC")
    return file.getvalue()


def shard(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path


def levels(data):
    return {data.transcripts[n]: read_entry(e)[0][0] for n, e in data.recordings.items()}


def test_parquet_gives_one_split_with_its_audio(tmp_path, imported, refusal):
    for name, level in {
        "train-00000-of-00002": 1,
        "train-00001-of-00002": 2,
        "test-0-of-1": 3,
    }.items():
        row = {"file": "/home/someone/gone.flac", "speaker_id": level, "sentence": f"level {level}"}
        row |= {"audio": {"bytes": tone(level / 4), "path": f"../../{level}.flac"}, "start": 99.0}
        shard(tmp_path / "set" / "data" / f"{name}.parquet", [row])
    assert "has the splits data/test, data/train" in refusal(tmp_path / "set")
    data = imported(tmp_path / "set", "--split=train")
    assert levels(data) == {"level 1": 0.25, "level 2": 0.5}
    assert data.speakers == {"1-1": "1", "2-2": "2"}
    assert all(entry.startswith(f"{tmp_path}/out/audio/") for entry in data.recordings.values())
    assert levels(imported(tmp_path / "set" / "data" / "test-0-of-1.parquet")) == {"level 3": 0.75}
    assert levels(data) == {"level 1": 0.25, "level 2": 0.5}  # the backup's audio is still there


@pytest.mark.parametrize(
    ("names", "said"),
    [
        (
            "train-00000-of-00003 train-00002-of-00003",
            "1 of its 3 shards are missing (train-00001-",
        ),
        ("train-00000-of-00002-0a1b", "1 of its 2 shards are missing (train-00001-"),
        ("train-2-of-3 train-3-of-3", "(train-1-of-3)"),
        ("0000 0002", "(0001)"),
        ("train-0-of-1 train-0-of-2 train-1-of-2", "several versions"),
        ("train-1-of-2 train-2-of-2", None),
        ("talks_2019 talks_2021", None),
    ],
)
def test_missing_shards_are_named(tmp_path, imported, refusal, names, said):
    for level, name in enumerate(names := names.split(), 1):
        shard(tmp_path / "set" / f"{name}.parquet", [{"audio": tone(level / 4), "text": name}])
    if said:
        assert said in refusal(tmp_path / "set")
    if said != "several versions":
        assert len(imported(tmp_path / "set", f"--skip-bad={bool(said)}")) == len(names)
    assert len(imported(tmp_path / "set" / f"{names[0]}.parquet")) == 1


@pytest.mark.parametrize(
    "cell",
    [
        lambda level, path: {"bytes": tone(level), "path": None},
        lambda level, path: {"bytes": tone(level), "path": "same |"},
        lambda level, path: {"bytes": None, "path": path},
        lambda level, path: {"array": [level] * 4000, "sampling_rate": 8000},
        lambda level, path: tone(level),
        lambda level, path: path,
    ],
)
def test_parquet_holds_its_audio_in_several_ways(tmp_path, imported, cell):
    for level in (0.25, 0.5):
        (tmp_path / f"{level}.flac").write_bytes(tone(level))
    rows = [{"audio": cell(level, f"{level}.flac"), "text": str(level)} for level in (0.25, 0.5)]
    assert levels(imported(shard(tmp_path / "a.parquet", rows))) == {"0.25": 0.25, "0.5": 0.5}
    assert set(read_table(tmp_path / "out" / "utt2dur").values()) == {"0.5"}


def test_bad_parquet_is_named_and_leaves_nothing(tmp_path, refusal):
    rows = [
        {"speech": {"bytes": content}, "text": "a"} for content in (tone(0.0), b"no audio", None)
    ]
    said = refusal(path := shard(tmp_path / "a.parquet", rows))
    assert "a.parquet: row 2: " in said and "row 3: no audio file is given" in said
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "cannot be read as Parquet" in refusal(path)


@pytest.mark.parametrize("bad", ["{'audio': 'a.wav'}", '{"audio": [1,', '{"audio": "a', "  words"])
def test_invalid_json_lines_cost_in_proportion_to_their_number(tmp_path, monkeypatch, bad):
    given, decode = [], json.JSONDecoder.raw_decode

    def counted(decoder, text, start=0):
        given.append(len(text))
        return decode(decoder, text, start)

    monkeypatch.setattr(json.JSONDecoder, "raw_decode", counted)
    (path := tmp_path / "a.jsonl").write_text((bad + "\n") * 3000 + '{"audio": "a.wav"}\n')
    records = read_records(path, None)
    assert len(records.problems) == 3000 and records.rows == [(f"{path}:3001", {"audio": "a.wav"})]
    assert sum(given) < 3 * path.stat().st_size


def test_a_bad_object_in_an_indented_list_spoils_only_itself(tmp_path):
    content = json.dumps([{"audio": name, "more": {"a": [1]}} for name in "abc"], indent=2)
    (path := tmp_path / "a.json").write_text(content.replace('"b"', "b"))
    records = read_records(path, None)
    assert [row["audio"] for _, row in records.rows] == ["a", "c"] and len(records.problems) == 1
