import pytest

from asrkit.formats.phrase_list import read_phrases


@pytest.mark.parametrize(
    ("line", "phrase", "weight"),
    [
        *((f"Quilter{mark}3", "Quilter", 3) for mark in (":", ": ", " :", " : ", "\t", "\t:")),
        ("Mr. Quilter:0,5", "Mr. Quilter", 0.5),
        ("北京：2.5", "北京", 2.5),
        ("MP3:2", "MP3", 2),
        ("Route 66: 2", "Route 66", 2),
        ("John 3:16", "John 3:16", 1),
        ("John 3:16 :2", "John 3:16", 2),
        ("Mission: Impossible 2", "Mission: Impossible 2", 1),
    ],
)
def test_a_weight_follows_a_colon_but_for_times_and_verses(tmp_path, line, phrase, weight):
    (tmp_path / "list").write_text(line, encoding="utf-8")
    assert read_phrases(tmp_path / "list") == {phrase: weight}
