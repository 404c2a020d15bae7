"""Any change of content is noticed: anywhere in any recording, matrix or file of a model."""

import json
import shutil
from pathlib import Path

import kaldiio
import numpy as np
import pytest
import soundfile

from asrkit.bin.main import main
from asrkit.commands.inference.jobs import Jobs
from asrkit.formats.tables import read_table, write_table
from asrkit.provenance import digests, folder_digests
from asrkit.provenance.digests import differ, of_recordings, of_scp
from asrkit.provenance.matrix_digests import of_matrices
from asrkit.stored.made_from import record_path
from asrkit.stored.scores import read_scores
from tests.helpers import ROOT, run


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def data(tones):
    """Four recordings of the test's own, in data/."""
    names = list(tones.transcripts)[:4]
    Path("data").mkdir()
    write_table(Path("data/wav.scp"), {n: shutil.copy(tones.audio(n), "data") for n in names})
    write_table(Path("data/text"), {name: tones.transcripts[name] for name in names})
    return [Path(entry) for entry in read_table(Path("data/wav.scp")).values()]


@pytest.fixture
def recognised(monkeypatch):
    """How many utterances each run has recognised."""
    counts, do_job = [], Jobs._do

    def counting(jobs, keys):
        counts.append(len(keys))
        do_job(jobs, keys)

    monkeypatch.setattr(Jobs, "_do", counting)
    return counts


def silence(path, share):
    samples, rate = soundfile.read(path, dtype="int16")
    samples[: int(share * len(samples))] = 0
    soundfile.write(path, samples, rate)


def flip_byte(path, place):
    content = bytearray(Path(path).read_bytes())
    content[place] ^= 1
    Path(path).write_bytes(content)


def test_a_recording_whose_start_is_silenced_is_labelled_again(data, shipped, recognised):
    label = ["label", "--model", shipped / "exp/tones/model", "data", "labelled"]
    run(*label)
    run(*label)
    silence(data[2], 0.3)
    run(*label)
    assert recognised == [4, 1]


def test_other_audio_behind_a_speed_copy_is_evaluated_again(data, shipped, recognised):
    run("data", "copy", "--speed", 1.02, "data", "faster")
    evaluate = ["evaluate", "--model", shipped / "exp/tones/model", "faster", "scored"]
    run(*evaluate)
    run(*evaluate)
    before = read_scores(Path("scored"))["word"]["errors"]
    for path in data:
        silence(path, 1)
    run(*evaluate)
    assert recognised == [4, 4] and read_scores(Path("scored"))["word"]["errors"] > before


def test_a_model_that_was_changed_is_not_spoken_for(data, shipped, capsys):
    shutil.copytree(shipped / "exp/tones/model", "model")
    run("evaluate", "--model", "model", "data", "scored")
    flip_byte("model/model.safetensors", -1)
    assert main(["evaluate", "--model", "model", "data", "scored"]) == 1
    assert "damaged" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["generation_config.json", "merges.txt", "model-2.safetensors"])
def test_each_file_of_a_models_folder_counts(name):
    for each in ("config.json", name):
        Path(each).write_text("one")
    before = folder_digests.of_model(Path())
    Path("README.md").write_text("notes")
    assert folder_digests.of_model(Path()) == before
    Path(name).write_text("two")
    assert differ(folder_digests.of_model(Path()), before)


@pytest.mark.parametrize(
    "entry",
    [
        "a b.wav",
        "sox 'a b.wav' -t wav - speed 0.9 |",
        "cat a\\ b.wav|sox -t wav - -t wav - |",
        'sox - -t wav - <"a b.wav" 2>log |',
        "dd if='a b.wav' |",
        "bash -c \"cat 'a b.wav'\" |",
        'cat "$CORPUS/a b.wav" |',
        "sox a*.wav -t wav - |",
        "flac -cd link.flac|",
    ],
)
def test_the_files_of_a_command_count(entry, monkeypatch):
    monkeypatch.setenv("CORPUS", str(Path.cwd()))
    Path("a b.wav").write_bytes(bytes(2**15))
    Path("link.flac").symlink_to("a b.wav")
    (table := Path("wav.scp")).write_text(f"one {entry}\n")
    Path("log").write_text("first")
    before = of_scp(table), of_recordings([entry])
    Path("log").write_text("second")
    assert (of_scp(table), of_recordings([entry])) == before
    flip_byte("a b.wav", 50)
    assert differ(of_scp(table), before[0]) and of_recordings([entry]) != before[1]


def test_what_a_command_gives_without_naming_a_file_is_never_reused(data, shipped, recognised):
    Path("say").write_text(f"#!/bin/sh\ncat {data[0]}\n")
    Path("say").chmod(0o755)
    write_table(Path("data/wav.scp"), dict.fromkeys(read_table(Path("data/text")), "./say |"))
    for _ in range(2):
        run("evaluate", "--model", shipped / "exp/tones/model", "data", "scored")
    assert recognised == [4, 4]


def test_a_recording_outside_the_sample_counts(data, monkeypatch):
    monkeypatch.setattr(digests, "_MAX_SAMPLED", 1)
    before = of_scp(Path("data/wav.scp"))
    data[1].unlink()
    assert not differ(of_scp(Path("data/wav.scp")), before)
    flip_byte(data[3], -1)
    assert differ(of_scp(Path("data/wav.scp")), before)


@pytest.mark.parametrize(
    ("shape", "dtype", "how"),
    [
        *(((20, 7), np.float32, {"compression_method": method}) for method in (None, 2, 3, 5)),
        ((20, 7), np.float64, {}),
        ((20,), np.float32, {}),
    ],
)
def test_a_matrix_counts_to_its_last_byte_and_no_further(shape, dtype, how):
    matrices = {name: np.random.default_rng(0).random(shape).astype(dtype) for name in "ab"}
    kaldiio.save_ark("feats.ark", matrices, scp="feats.scp", **how)
    first, second = read_table(Path("feats.scp")).values()
    before, end = of_matrices([first]), int(second.rpartition(":")[2]) - len("b ")
    flip_byte("feats.ark", end)
    assert of_matrices([first]) == before
    flip_byte("feats.ark", end - 1)
    assert differ(of_matrices([first]), before)


def test_a_matrix_as_text_counts():
    kaldiio.save_ark("feats.ark", {"a": np.ones((99, 3))}, scp="feats.scp", text=True)
    before = of_scp(Path("feats.scp"))
    flip_byte("feats.ark", -9)
    assert differ(of_scp(Path("feats.scp")), before)


def test_a_record_with_only_the_sample_is_neither_stale_nor_blind(data, capsys):
    run("fbank", "data", "fbank")
    record = json.loads((path := record_path(Path("fbank/feats.scp"))).read_text())
    for source in record["sources"]:
        source["digest"] = "/".join(source["digest"].split("/")[:2])
    path.write_text(json.dumps(record))
    run("cmvn", "fbank/feats.scp", "cmvn.ark")
    silence(data[0], 1)
    assert main(["cmvn", "fbank/feats.scp", "cmvn.ark"]) == 1
    assert "data/wav.scp has changed" in capsys.readouterr().err


@pytest.mark.slow
def test_a_job_that_succeeded_on_other_audio_is_not_spared(data):
    fbank = ["fbank", "--cmd", f"{ROOT}/utils/run.pl --pick failed", "data", "fbank"]
    run(*fbank)
    before = Path("fbank/feats.1.ark").read_bytes()
    silence(data[0], 0.3)
    run(*fbank)
    assert Path("fbank/feats.1.ark").read_bytes() != before


def test_what_a_recipe_writes_among_its_recordings_is_no_change(data):
    before = folder_digests.of_corpus(Path("data"))
    Path("list.csv").write_text("audio,text\n" + "".join(f"{path},A B\n" for path in data))
    run("data", "import", "list.csv", "data/all", "--normalize=lower")
    run("suggest", "data/all", "data/suggested")
    run("fbank", "data/all", "fbank")
    shutil.copy("fbank/feats.scp", "data/all")
    run("cmvn", "data/all/feats.scp", "data/all/cmvn.ark")
    pieces = "--units=bpe", "--nbpe=6", "--bpemodel=data/lang/bpe.model"
    run("dict", "data/all/text", "data/lang/units.txt", *pieces)
    assert folder_digests.of_corpus(Path("data")) == before


def test_a_folder_counts_by_its_recordings_and_transcripts(data):
    folder = Path("data")
    before = folder_digests.of_corpus(folder)
    for name in ("notes.txt", "README.md", ".DS_Store", "my/run.sh", "my/path.sh", "my/exp/a.json"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("not speech")
    assert folder_digests.of_corpus(folder) == before
    for change in (
        lambda: data[0].with_suffix(".txt").write_text("A"),
        lambda: data[0].with_suffix(".txt").write_text("B"),
        lambda: shutil.copy(data[1], folder / "more.wav"),
        lambda: flip_byte(data[1], 50),
        data[2].unlink,
        lambda: data[3].rename(folder / "my" / data[3].name),
    ):
        change()
        assert differ(before, before := folder_digests.of_corpus(folder))
    shutil.rmtree(folder)
    assert not differ(before, folder_digests.of_corpus(folder))
