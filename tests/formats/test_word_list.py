import pytest

from asrkit.errors import UserError
from asrkit.formats.word_list import read_word_list

LISTS = {
    "plain": "READ\r\n\r\nCAFE\u0301",
    "words.txt": "<eps> 0\n<UNK> 1\nREAD 2\nCAFÉ 3\n#0 4\n<s> 5\n</s> 6\n",
    "lexicon.txt": "<unk> SPN\nREAD\tR IY D\nREAD\tR EH D\nCAFÉ K AE F EY\n",
    "cmudict": ";;; a comment\nREAD  R IY D\nREAD(2)  R EH D\nCAFÉ  K AE F EY\n",
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("kind", LISTS)
def test_the_first_column_gives_the_words(tmp_path, kind, encoding):
    (tmp_path / "list").write_bytes(LISTS[kind].encode(encoding))
    assert read_word_list(tmp_path / "list") == ["READ", "CAFÉ"]


def test_a_list_without_words_is_refused(tmp_path):
    (tmp_path / "list").write_text("<eps> 0\n")
    with pytest.raises(UserError, match="lists no words"):
        read_word_list(tmp_path / "list")
