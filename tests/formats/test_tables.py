import pytest

from asrkit.errors import UserError
from asrkit.files import atomic_write
from asrkit.formats.datadir import DataDir
from asrkit.formats.segments import Segment
from asrkit.formats.tables import read_table, read_transcripts
from asrkit.formats.vocabulary import Vocabulary

CLEAN = "13_1 C\n1_2 A é\n1_4 B\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "\0\n").encode(),
        CLEAN.encode("utf-16"),
        "\n1_4\tB  \n\n1_2  A\u00a0e\u0301\n1_4 B\n13_1 C".encode(),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "text").write_bytes(content)
    assert [*read_transcripts(tmp_path / "text").items()] == [
        ("13_1", "C"),
        ("1_2", "A é"),
        ("1_4", "B"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a X\nb Y\na Z\n", "text:3: 'a' is 'Z' here but 'X' on line 1"),
        (b"a X\nb \xe9\n", "text:2: .*UTF-8"),
    ],
)
def test_a_bad_table_is_named_with_its_line(tmp_path, content, message):
    (tmp_path / "text").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_table(tmp_path / "text")


def data_dir(directory, **tables):
    for name, text in tables.items():
        (directory / name.replace("_", ".")).write_text(text)
    return DataDir.read(directory)


def test_without_utt2spk_each_utterance_is_its_own_speaker(tmp_path):
    data = data_dir(tmp_path, wav_scp="r my file.wav\n", segments="a r 0 1.5\nb r 1.5 -1\n")
    assert (data.speakers, data.recordings) == ({"a": "a", "b": "b"}, {"r": "my file.wav"})
    assert data.segments == {"a": Segment("r", 0, 1.5), "b": Segment("r", 1.5, None)}


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"text": "r A\nq B\n"}, r"1 of the ids in .*text are not in .*wav.scp \(q\)"),
        ({"segments": "a r 2 1\n"}, "a: it runs from 2 to 1"),
        ({"segments": "a q 0 1\n"}, "'q' is not in wav.scp"),
        ({"segments": "a r 0,5 1\n"}, "expected '<recording> <start> <end>'"),
    ],
)
def test_a_data_directory_that_disagrees_with_itself_is_named(tmp_path, tables, message):
    with pytest.raises(UserError, match=message):
        data_dir(tmp_path, wav_scp="r r.wav\n", **tables)


def test_real_kaldi_directories_are_read(shared):
    data = DataDir.read(shared / "formats" / "kaldi_data_dirs" / "mini_librispeech")
    assert data.segments["lbi-1272-135031-0000"].end == 10.885
    assert data.transcripts["lbi-1272-141231-0000"].startswith("A MAN SAID")


def test_the_dictionary_has_espnets_layout(tmp_path):
    Vocabulary.of_units(["B", "<space>", "A"]).write(tmp_path / "dict")
    assert (tmp_path / "dict").read_text() == "<unk> 1\n<space> 2\nA 3\nB 4\n"
    vocabulary = Vocabulary.read(tmp_path / "dict")
    assert (vocabulary.blank, vocabulary.end, len(vocabulary)) == (0, 5, 6)
    assert vocabulary.encode(["A", "Z", "<eos>", "<blank>"]) == [3, 1, 1, 1]


def test_ids_that_disagree_with_the_order_of_lines_are_refused(tmp_path):
    (tmp_path / "dict").write_text("<unk> 1\nB 3\nA 2\n")
    with pytest.raises(UserError, match="dict:2: expected 'B 2'"):
        Vocabulary.read(tmp_path / "dict")


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    (tmp_path / "file").write_text("earlier")
    with pytest.raises(UserError, match="No space left"), atomic_write(tmp_path / "file") as file:
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
