import pytest

from asrkit.weights.files import DamagedFile, load


def test_damage_is_named_even_where_torch_has_no_words_for_it(tmp_path):
    (tmp_path / "weights").write_bytes(b"\x80\x02")
    with pytest.raises(DamagedFile, match=r"is damaged \(.+\)"):
        load(tmp_path / "weights")
