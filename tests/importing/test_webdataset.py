"""WebDataset's shards, written and read by that library, and trained on where they lie."""

import json
import shutil

import pytest
import soundfile
import webdataset

from asrkit.audio.reading import read_audio
from asrkit.bin.main import main
from asrkit.formats.datadir import DataDir
from asrkit.formats.tables import write_table
from asrkit.weights.files import load
from tests.helpers import assert_identical, run


@pytest.fixture
def shards(tones, tmp_path):
    (folder := tmp_path / "shards").mkdir()
    with webdataset.ShardWriter(f"{folder}/train-%06d.tar", maxcount=12, verbose=0) as writer:
        for name, text in tones.transcripts.items():
            labels = {"txt": f"\ufeff{text}\r\n", "json": {"speaker_id": name[:2], "start": 7}}
            writer.write({"__key__": name, "wav": tones.audio(name).read_bytes(), **labels})
    return folder


def refusal(capsys, *words):
    assert main([*map(str, words)]) == 1
    return capsys.readouterr().err


@pytest.mark.usefixtures("no_plots")
def test_training_on_shards_is_training_on_their_files(toy, tones, shipped, shards, tmp_path):
    run("data", "import", shards, tmp_path / "data")
    data = DataDir.read(tmp_path / "data")
    assert data.transcripts == tones.transcripts and {*data.speakers.values()} == {
        "s0",
        "s1",
        "s2",
        "s3",
    }
    assert not (tmp_path / "data/audio").exists()
    run("data2json", "--sound=true", tmp_path / "data", tones / "dict.txt", tmp_path / "data.json")
    options = {"cmvn": shipped / "cmvn.ark", "fbank_conf": shipped / "fbank.conf"}
    options |= {"dict": tones / "dict.txt", "valid_json": tones / "sound.json", "mtlalpha": 0}
    run(*toy.asr_train(tmp_path / "files", train_json=tones / "sound.json", **options))
    options |= {"train_json": tmp_path / "data.json"}
    run(*toy.asr_train(tmp_path / "whole", **options))
    run(*toy.asr_train(tmp_path / "rest", **options, resume=tmp_path / "whole/snapshot.ep.1"))
    for name in ("whole", "rest"):
        assert_identical(*(load(tmp_path / n / "snapshot.ep.2")["model"] for n in (name, "files")))


def test_a_shard_is_transcribed_and_its_copies_are_leaks(tones, shipped, shards, tmp_path, capsys):
    run("transcribe", "--model", shipped / "exp/tones/model", shards / "train-000000.tar")
    said = dict(line.split("\t") for line in capsys.readouterr().out.splitlines())
    assert len(said) == 12 and sum(tones.transcripts[n] == text for n, text in said.items()) > 9
    write_table(tmp_path / "test/wav.scp", {"other": tones.audio("s1-05")})
    run("data", "import", shards, tmp_path / "data", "--apart-from", tmp_path / "test")
    assert tones.transcripts.keys() - DataDir.read(tmp_path / "data").speakers.keys() == {"s1-05"}


def test_an_export_opens_in_the_library_and_comes_back(tones, tmp_path, monkeypatch):
    monkeypatch.setattr("asrkit.commands.data.shard_export.SHARD_SECONDS", 0.4)
    tables = {
        "wav.scp": {"r": tones.audio("s0-00")},
        "segments": {"a.1": "r 0 0.25", "b": "r 0.25 0.5"},
    }
    tables |= {"text": {"a.1": "ñ", "b": "B"}, "utt2spk": {"a.1": "x", "b": "x"}}
    DataDir({name: {k: str(v) for k, v in rows.items()} for name, rows in tables.items()}).write(
        tmp_path / "data"
    )
    run("data", "export", "--format=webdataset", tmp_path / "data", tmp_path / "out")
    files = sorted(map(str, tmp_path.glob("out/*.tar")))
    samples = [*webdataset.WebDataset(files, shardshuffle=False)]
    assert len(files) == 2 and [each["txt"].decode() for each in samples] == ["ñ", "B"]
    assert json.loads(samples[0]["json"]) == {"id": "a.1", "speaker": "x"}
    run("data", "import", tmp_path / "out", tmp_path / "back")
    back = DataDir.read(tmp_path / "back")
    assert (back.transcripts, back.speakers) == (tables["text"], tables["utt2spk"])
    original = soundfile.read(tones.audio("s0-00"))[0]
    assert read_audio(back.recordings["b"])[0] == pytest.approx(original[4000:8000], abs=1e-6)


@pytest.mark.parametrize("length", [100, 20_000, -1])
def test_a_shard_that_is_cut_short_is_named(shards, tmp_path, capsys, length):
    content = (shard := shards / "train-000001.tar").read_bytes()
    whole_members = -(-len(content.rstrip(b"\0")) // 512) * 512
    shard.write_bytes(content[: whole_members if length < 0 else length])
    assert "train-000001.tar: cannot be read as tar" in refusal(
        capsys, "data", "import", shards, tmp_path / "d"
    )


def test_missing_compressed_and_changed_shards_are_named(shards, tmp_path, capsys):
    run("data", "import", shards, tmp_path / "data")
    shutil.move(shards / "train-000001.tar", tmp_path / "other.tar.gz")
    assert "1 of its 3 shards are missing" in refusal(
        capsys, "data", "import", shards, tmp_path / "d"
    )
    assert "gunzip" in refusal(capsys, "data", "import", tmp_path / "other.tar.gz", tmp_path / "d")
    shutil.copy(shards / "train-000000.tar", shards / "train-000001.tar")
    assert "import it again" in refusal(capsys, "fbank", tmp_path / "data", tmp_path / "fbank")
