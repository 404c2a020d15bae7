import pytest

from asrkit.errors import UserError
from asrkit.files import read_json, read_text, stream_lines

READERS = [lambda path: read_text(path).splitlines(), lambda path: [*stream_lines(path)]]
LINES = [f"u{n} привет 猫 𠮷 {'x' * (n % 7)}" for n in range(9000)]  # many blocks of bytes


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_byte_order_mark_tells_the_encoding(tmp_path, read, encoding, newline):
    (tmp_path / "text").write_bytes(("\ufeff" + newline.join(LINES)).encode(encoding))
    assert read(tmp_path / "text") == LINES


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", ["привет мир\n", "привет\n", "u1 A B\n", "u1 你好", "น้ำ\n"])
def test_no_other_encoding_is_guessed(tmp_path, read, encoding, text):
    (tmp_path / "text").write_bytes(text.encode(encoding))
    with pytest.raises(UserError, match=r"text:\d: this is not UTF-8"):
        read(tmp_path / "text")


@pytest.mark.parametrize("read", READERS)
def test_a_bad_byte_is_named_with_its_line(tmp_path, read):
    (tmp_path / "text").write_bytes("\n".join(LINES).encode() + b"\nu caf\xe9 au lait\nv\n")
    with pytest.raises(UserError, match="text:9001: this is not UTF-8"):
        read(tmp_path / "text")


def test_padding_is_not_text(tmp_path):
    (tmp_path / "text").write_bytes(b'a\0\0,"b\0"\tc\0\n\xef\xbb\xbfd\0\n\x1a')
    assert [*stream_lines(tmp_path / "text")] == ['a,"b"\tc', "d"]


@pytest.mark.parametrize("text", ["[" * 100_000, '{"a":' * 100_000], ids=["lists", "objects"])
def test_deeply_nested_json_is_named(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(UserError, match=r"a\.json: this JSON is nested too deeply"):
        read_json(tmp_path / "a.json")
