import subprocess

import kaldiio
import numpy as np
import pytest

from asrkit.errors import UserError
from asrkit.formats.ark import read_matrix, write_ark
from asrkit.formats.data_json import read_data_json
from asrkit.formats.tables import write_table

rng = np.random.default_rng(0)
MATRICES = {
    "empty": np.zeros((0, 8), "f"),
    "long": rng.normal(size=(50, 8)).astype("f"),
    "mostly-silent": np.concatenate([np.full((90, 8), -15.9), rng.normal(size=(5, 8))]).astype("f"),
    "short": rng.normal(size=(2, 8)).astype("f"),
    "silent": np.full((20, 8), -15.9, "f"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("compress", [False, True])
def test_matrices_come_back(tmp_path, compress):
    locations, rows = write_ark(tmp_path / "a [b]: c.ark", MATRICES.items(), compress)
    for key, matrix in MATRICES.items():
        assert rows[key] == len(matrix)
        np.testing.assert_allclose(
            read_matrix(locations[key]).ravel(), matrix.ravel(), atol=0.2 * compress
        )


@pytest.mark.parametrize("compress", [False, True])
def test_kaldi_reads_our_archives(tmp_path, peer, compress):
    locations, _ = write_ark(tmp_path / "ours.ark", MATRICES.items(), compress)
    write_table(tmp_path / "ours.scp", locations)
    assert (b"CM " in (tmp_path / "ours.ark").read_bytes()) == compress
    for source in ("scp:ours.scp", "ark:ours.ark"):
        subprocess.run([peer("copy-feats"), source, "ark:kaldi.ark"], cwd=tmp_path, check=True)
        copied = dict(kaldiio.load_ark(str(tmp_path / "kaldi.ark")))
        assert copied.keys() == MATRICES.keys()
        for key, matrix in copied.items():
            np.testing.assert_allclose(matrix, read_matrix(locations[key]), atol=1e-5)


def test_a_real_espnet_dump_is_read(shared, monkeypatch):
    monkeypatch.chdir(directory := shared / "formats" / "espnet1_dump")
    utterances = read_data_json(directory / "test_data" / "data.1.json")
    assert (len(utterances), utterances[0].token_ids) == (13, (27, 7, 21))
    assert all(read_matrix(u.features).shape == (u.frames, 83) for u in utterances)


def test_a_pickle_in_an_archive_is_not_loaded(tmp_path):
    (tmp_path / "a.ark").write_bytes(f"PKLcos\nmkdir\n(V{tmp_path}/ran\ntR.".encode())
    with pytest.raises(UserError, match="no whole Kaldi matrix"):
        read_matrix(tmp_path / "a.ark")
    assert not (tmp_path / "ran").exists()


def test_a_cut_archive_is_named(tmp_path):
    locations, _ = write_ark(path := tmp_path / "a.ark", [("a", MATRICES["long"])], compress=True)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UserError, match=r"a\.ark:2: no whole Kaldi matrix"):
        read_matrix(locations["a"])
