"""Cutting a recording by its plain text."""

import numpy as np
import pytest
import soundfile

from asrkit.bin.main import main
from asrkit.formats.datadir import DataDir
from asrkit.formats.vocabulary import Vocabulary
from asrkit.text.phrases import Phrases
from asrkit.text.speller import Speller
from tests.helpers import run
from tests.sound import EDGE_SECONDS, GAP_SECONDS, RATE, say

SENTENCES = ["A B C", "D C A B", "B D A", "C A D B", "D B C", "A D C B"]


@pytest.fixture
def model(shipped):
    return shipped / "exp" / "tones" / "model"


def read_aloud(path, sentences):
    """Return the time of each sentence's first and last sound."""
    rng, parts, spans = np.random.default_rng(1), [], []
    for sentence in sentences:
        start, spoken = sum(map(len, parts)) / RATE, say(sentence, rng)
        end = start + len(spoken) / RATE - EDGE_SECONDS - GAP_SECONDS
        spans.append((start + EDGE_SECONDS, end))
        parts += [spoken, rng.normal(0, 0.003, RATE // 4)]
    soundfile.write(path, np.concatenate(parts), RATE)
    return spans


def test_each_sentence_gets_its_own_speech_and_its_own_spelling(model, tmp_path):
    spans = read_aloud(tmp_path / "book.flac", [*SENTENCES[:3], "B B B B", *SENTENCES[3:]])
    text = "Chapter 1\r\n\r\nA, b c. “D c\r\na b!” B d a. "
    text += "C c c c c c c. C a d b? D b c... A d c b.\r\n"
    (tmp_path / "book.txt").write_text(text, encoding="utf-16", newline="")
    run("cut", "--model", model, tmp_path / "book.flac", tmp_path / "book.txt", tmp_path / "data")
    run("data", "validate", tmp_path / "data")
    data = DataDir.read(tmp_path / "data")
    written = ["A, b c.", "“D c a b!”", "B d a.", "C a d b?", "D b c...", "A d c b."]
    assert list(data.transcripts.values()) == written
    for segment, place in zip(data.segments.values(), [0, 1, 2, 4, 5, 6], strict=True):
        heard = [n for n, (a, b) in enumerate(spans) if a < segment.end and segment.start < b]
        assert heard == [place] and segment.start < spans[place][0] < spans[place][1] < segment.end
    assert (tmp_path / "data" / "left_out.txt").read_text() == "Chapter 1\nC c c c c c c.\n"


def test_a_folder_of_chapters_shares_one_text_and_no_utterance_is_too_long(model, tmp_path):
    (tmp_path / "book").mkdir()
    read_aloud(tmp_path / "book" / "1.wav", SENTENCES[:3])
    read_aloud(tmp_path / "book" / "2.wav", SENTENCES[3:])
    (tmp_path / "all.txt").write_text(" ".join(SENTENCES))
    places = tmp_path / "book", tmp_path / "all.txt", tmp_path / "data"
    run("cut", "--model", model, "--max-seconds", 2.2, "--normalize", "lower", *places)
    data = DataDir.read(tmp_path / "data")
    assert all(segment.end - segment.start <= 2.2 for segment in data.segments.values())
    *first_chapter, _, fifth, sixth = data.transcripts.values()  # a phrase spans the two files
    assert [*first_chapter, fifth, sixth] == [s.lower() for s in SENTENCES if s != SENTENCES[3]]


@pytest.mark.parametrize(
    ("text", "message"), [("B B B B B B B B", "none of it was found"), ("1 2", "cannot spell")]
)
def test_another_text_is_named_and_nothing_is_written(model, tmp_path, capsys, text, message):
    read_aloud(tmp_path / "a.wav", ["A C D", "D C A"])
    (tmp_path / "a.txt").write_text(text)
    places = (str(tmp_path / name) for name in ("a.wav", "a.txt", "data"))
    assert main(["cut", f"--model={model}", *places]) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "data").exists()


def test_align_takes_a_packed_model(model, tones, tmp_path):
    (tmp_path / "text").write_text(f"s1-05_first {tones.transcripts['s1-05']}\n")
    files = ["--data-json", tones / "sound.json", "--utt-text", tmp_path / "text"]
    run("align", "--model", model, *files, "--output", tmp_path / "aligned")
    name, recording, start, _, score = (tmp_path / "aligned").read_text().split()
    assert (name, recording, start) == ("s1-05_first", "s1-05", "0.00") and float(score) > -1


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("a b\nb a\na", ["a b", "b a", "a"]),
        ("a b\nb. a 3.5 b\na.\n\nb", ["a b\nb.", "a 3.5 b\na.", "b"]),
        ("你好。好你好！你", ["你好。", "好你好！", "你"]),
    ],
)
def test_sentences_end_at_full_stops_or_else_at_line_ends(text, sentences):
    words = Phrases.of(text, Speller(Vocabulary.of_units("ab你好"), None)).words
    starts = [word.start for index, word in enumerate(words) if word.starts_sentence or not index]
    assert [
        text[a:b].strip() for a, b in zip(starts, [*starts[1:], None], strict=True)
    ] == sentences
