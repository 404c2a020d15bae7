import numpy as np
import pytest
import soundfile

from asrkit.bin.main import main
from asrkit.formats.datadir import DataDir


@pytest.fixture
def folder(tmp_path):
    """Holds talk.flac, of 15 seconds."""
    (tmp_path / "corpus").mkdir()
    soundfile.write(tmp_path / "corpus" / "talk.flac", np.zeros(15 * 8000), 8000)
    return tmp_path / "corpus"


@pytest.fixture
def imported(tmp_path, capsys):
    """Gives the data directory that a source becomes, which must be valid."""

    def call(source, *flags):
        assert main(["data", "import", str(source), str(tmp_path / "out"), *map(str, flags)]) == 0
        assert main(["data", "validate", str(tmp_path / "out")]) == 0
        return DataDir.read(tmp_path / "out")

    return call


@pytest.fixture
def refusal(tmp_path, capsys):
    def call(source, *flags):
        capsys.readouterr()
        assert main(["data", "import", str(source), str(tmp_path / "refused"), *flags]) == 1
        assert not (tmp_path / "refused").exists()
        return capsys.readouterr().err

    return call
