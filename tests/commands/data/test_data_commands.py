"""The commands that check data directories, and make one from another."""

import json

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from asrkit.bin.main import main
from asrkit.formats.datadir import DataDir
from asrkit.formats.tables import read_table, write_table
from asrkit.text.normalize import Normalization
from tests.helpers import run


def corpus(directory, sizes, steps="lower"):
    """Speaker n has sizes[n] utterances in one recording, and their kth lasts k + 1 tenths."""
    directory.mkdir(exist_ok=True)
    rows = ["id,audio,speaker,start,end,text"]
    for n, size in enumerate(sizes):
        soundfile.write(directory / f"r{n}.wav", np.zeros(800 * size), 8000)
        rows += [f"s{n}-{k:02},r{n}.wav,s{n},0,{(k + 1) / 10},{'Ab ' * k}C" for k in range(size)]
    (directory / "list.csv").write_text("\n".join(rows))
    run("data", "import", directory / "list.csv", directory, f"--normalize={steps}")
    write_table(directory / "spk2gender", {f"s{n}": "f" for n in range(len(sizes))})
    return directory


def ids(directory):
    run("data", "validate", directory)
    return [*DataDir.read(directory).segments]


@pytest.fixture
def refusal(capsys):
    def call(*words):
        capsys.readouterr()
        assert main(["data", *map(str, words)]) == 1
        return capsys.readouterr().err

    return call


@pytest.fixture
def broken(tmp_path):
    directory = corpus(tmp_path, [6, 1, 1])
    (directory / "r1.wav").write_bytes((directory / "r1.wav").read_bytes()[:99])
    (directory / "r2.wav").unlink()
    segments = read_table(directory / "segments") | {"s0-01": "r0 0 9", "s0-02": "r0 2 1"}
    write_table(directory / "segments", segments)
    text = (directory / "text").read_text().replace("s0-03", "stray").replace("s2-00", "other")
    (directory / "text").write_text(text + "s0-04 again\n")
    write_table(directory / "utt2dur", {"s0-00": 0.1})
    return directory


def test_validate_names_every_problem_in_one_pass(broken, refusal):
    said = refusal("validate", broken)
    for problem in (
        "r1.wav: is cut short",
        "r2.wav: cannot be read",
        "s0-01: the segment 0 to 9 s lies past",
        "s0-02: it runs from 2 to 1",
        "text (s0-03, s2-00)",
        "segments (other, stray)",
        "text:9: 's0-04' is 'again' here but 'ab ab ab ab c' on line 5",
        "utt2dur",
    ):
        assert problem in said


def test_fix_keeps_what_is_usable_and_never_overwrites_a_backup(broken):
    before = (broken / "text").read_bytes()
    run("data", "fix", broken)
    assert ids(broken) == ["s0-00", "s0-05"] and [*read_table(broken / "spk2gender")] == ["s0"]
    assert Normalization.of_directory(broken).steps == ("lower",)
    run("data", "fix", broken)
    assert [path.name for path in broken.glob(".backup*")] == [".backup"]
    write_table(broken / "text", {"s0-00": "c"})
    run("data", "fix", broken)
    assert (broken / ".backup" / "text").read_bytes() == before
    assert len(read_table(broken / ".backup.2" / "segments")) == 2


@pytest.mark.parametrize("text", [b"s0-00 caf\xe9\n", b"stray a\n"])
def test_fix_leaves_alone_what_it_would_ruin(tmp_path, refusal, text):
    (corpus(tmp_path, [2]) / "text").write_bytes(text)
    assert "is left as it is" in refusal("fix", tmp_path)
    assert (tmp_path / "text").read_bytes() == text and len(read_table(tmp_path / "utt2spk")) == 2


LINES = st.lists(st.lists(st.sampled_from(["a", "b", "0", "1"]), max_size=4).map(" ".join))
NAMES = st.sampled_from(["wav.scp", "segments", "text", "utt2spk", "spk2utt", "utt2dur", "spk2age"])


@given(st.dictionaries(NAMES, LINES, max_size=3), st.booleans())
def test_whatever_fix_accepts_is_valid_afterwards(tmp_path_factory, extra_lines, segmented):
    directory = tmp_path_factory.mktemp("data")
    tables = {"wav.scp": ["a x", "b y", "c z"]}
    tables |= {"segments": ["a a 0 1", "b a 0 1", "c c 0 1"]} if segmented else {}
    for name in tables | extra_lines:
        (directory / name).write_text("\n".join(tables.get(name, []) + extra_lines.get(name, [])))
    if main(["data", "fix", "--read-audio=false", str(directory)]) == 0:
        run("data", "validate", "--read-audio=false", directory)
        assert DataDir.read(directory).segments


def test_ids_that_kaldi_cannot_sort_are_valid(tmp_path):
    speakers = {"1_2": "1", "1_4": "1", "13_1": "13"}
    write_table(tmp_path / "wav.scp", dict.fromkeys(speakers, "a.wav"))
    write_table(tmp_path / "spk2utt", {"1": "1_2 1_4", "13": "13_1"})
    run("data", "fix", "--read-audio=false", tmp_path)
    assert read_table(tmp_path / "utt2spk") == speakers


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--count=2 --pick=first", "s0-00 s0-01"),
        ("--count=2 --pick=last", "s1-00 s1-01"),
        ("--count=2 --pick=shortest", "s0-00 s1-00"),
        ("--count=2 --pick=spread", "s0-02 s1-01"),
        ("--count=1 --pick=last --per-speaker", "s0-03 s1-01"),
        ("--count=3 --pick=speakers --max-seconds=0.25", "s0-00 s0-01 s1-00 s1-01"),
        ("--min-seconds=0.2 --max-tokens=7", "s0-01 s0-02 s1-01"),
        ("--spk-list=names --exclude", "s1-00 s1-01"),
        ("--utt-list=names", "s1-01"),
    ],
)
def test_subset(tmp_path, monkeypatch, flags, expected):
    monkeypatch.chdir(corpus(tmp_path, [4, 2]))
    write_table(tmp_path / "names", {"s0": "", "s1-01": "its text"})
    run("data", "subset", ".", "out", *flags.split())
    assert ids(tmp_path / "out") == expected.split()
    assert len(read_table(tmp_path / "out" / "wav.scp")) == len({n[:2] for n in expected.split()})


def test_an_output_is_never_its_own_input(tmp_path, refusal):
    source = corpus(tmp_path / "train", [3])
    for words in (
        ["subset", source, source],
        ["split", source, tmp_path],
        ["import", source, source],
    ):
        assert "would be overwritten" in refusal(*words)
    assert "has 3 utterances to take, not 4" in refusal("subset", source, tmp_path, "--count=4")


def test_a_full_disk_leaves_all_the_earlier_tables(tmp_path, refusal, monkeypatch):
    run("data", "subset", corpus(tmp_path, [3]), tmp_path / "out", "--count=1")
    before, synced = {path: path.read_text() for path in tmp_path.glob("out/[!.]*")}, []

    def sync(descriptor):
        synced.append(descriptor)
        if len(synced) == 2 * len(before) + 4:  # past the backup
            raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", sync)
    assert "No space left" in refusal("subset", tmp_path, tmp_path / "out")
    assert before == {path: path.read_text() for path in tmp_path.glob("out/[!.]*")}


def test_a_faster_copy_has_its_own_ids_and_times(tmp_path):
    run("data", "copy", corpus(tmp_path, [2]), tmp_path / "out", "--speed=2", "--prefix=f-")
    assert ids(tmp_path / "out") == ["f-s0-00", "f-s0-01"]
    names = ("segments", "utt2dur", "utt2spk", "utt2uniq")
    lines = [read_table(tmp_path / "out" / name)["f-s0-01"] for name in names]
    assert lines == ["f-r0 0 0.1", "0.1", "f-s0", "s0-01"]


def split(source, *flags):
    run("data", "split", source, source / "sets", *flags)
    return [ids(source / "sets" / name) for name in ("train", "dev", "test")]


def test_split_keeps_speakers_apart_and_combine_undoes_it(tmp_path):
    source = corpus(tmp_path, [40, *[2, 3, 4] * 6, 6])
    sets = split(source, "--test=0.2")
    assert [len(names) for names in sets] == pytest.approx([70, 10, 20], abs=4)
    assert sum(len({name.split("-")[0] for name in names}) for names in sets) == 20
    assert split(source, "--test=0.2") == sets != split(source, "--test=0.2", "--seed=2")
    run("data", "combine", source / "all", *(source / "sets").iterdir())
    assert len([*(source / "all").glob("[!.]*")]) == 8
    for path in (source / "all").glob("[!.]*"):
        assert path.read_text() == (source / path.name).read_text()


@pytest.mark.parametrize("sizes", [[20], [10, 10], [1, 1, 38]])
def test_too_few_speakers_are_split_by_utterance_with_a_warning(tmp_path, capsys, sizes):
    segments = DataDir.read(corpus(tmp_path, sizes)).segments.items()
    in_turn = {n: f"{s.recording} {s.end - 0.1:.1f} {s.end}" for n, s in segments}
    write_table(tmp_path / "segments", in_turn)
    (tmp_path / "utt2dur").unlink()
    sets = split(tmp_path)
    assert [10 * len(names) / sum(sizes) for names in sets] == [8, 1, 1]
    assert f"too few speakers ({len(sizes)})" in capsys.readouterr().err


def test_combine_refuses_what_does_not_belong_together(tmp_path, refusal):
    first, second = corpus(tmp_path / "a", [1]), corpus(tmp_path / "b", [1], "upper")
    assert "normalised in different ways" in refusal("combine", tmp_path / "c", first, second)
    (second / "spk2gender").unlink()
    corpus(second, [1])
    assert "have other values" in refusal("combine", tmp_path / "c", first, second)
    (second / "text").unlink()
    assert "has no text" in refusal("combine", tmp_path / "c", first, second)


def test_an_output_given_by_mistake_loses_nothing(tmp_path):
    text = (corpus(tmp_path / "a", [2]) / "text").read_text()
    run("data", "combine", "--overwrite", tmp_path / "a", corpus(tmp_path / "b", [1]))
    assert (tmp_path / "a" / ".backup" / "text").read_text() == text


def test_whole_recordings_combine_with_segments(tmp_path):
    write_table(tmp_path / "b" / "wav.scp", {"whole": corpus(tmp_path / "a", [1]) / "r0.wav"})
    (tmp_path / "a" / "text").unlink()
    run("data", "combine", tmp_path / "c", tmp_path / "a", tmp_path / "b")
    assert ids(tmp_path / "c") == ["s0-00", "whole"]


def test_stats(tmp_path, capsys):
    run("data", "stats", corpus(tmp_path, [3, 1]), "--json")
    expected = {"utterances": 4, "speakers": 2, "seconds": 0.7, "longest_seconds": 0.3}
    expected |= {"words": 7, "distinct_words": 2, "characters": 10, "distinct_characters": 3}
    expected |= {"sample_rates": [8000], "normalization": ["lower"]}
    assert expected.items() <= json.loads(capsys.readouterr().out).items()
