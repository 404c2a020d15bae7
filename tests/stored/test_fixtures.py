"""Every release opens what the earlier ones wrote."""

import re

import pytest

from tests.helpers import ROOT
from tests.stored.formats import EXPECTED, FIXTURES, FORMATS, assert_opens_as_it_did
from tests.stored.write_fixtures import write

# Chainer's are opened where it is installed, by tests/compat/in_espnet/test_stored_trainers.py.
STORED = sorted({*FIXTURES.glob("*.v*")} - {*FIXTURES.glob("chainer.v*")})


@pytest.mark.parametrize("fixture", STORED, ids=lambda fixture: fixture.name)
def test_it_gives_what_it_gave_when_it_was_written(fixture, tmp_path, no_plots, capsys):
    assert_opens_as_it_did(fixture, tmp_path)
    assert "warning" not in capsys.readouterr().err


@pytest.mark.parametrize("name", FORMATS)
def test_every_version_has_a_fixture(name):
    for version in range(1, FORMATS[name].version + 1):
        cure = f"run python -m tests.stored.write_fixtures {name}"
        assert (FIXTURES / f"{name}.v{version}" / EXPECTED).exists(), cure


def test_every_format_is_listed():
    writers = [
        path for path in ROOT.glob("asrkit/**/*.py") if b"VERSION_KEY: " in path.read_bytes()
    ]
    assert len(writers) == len(FORMATS), "each module that writes a version needs a row in FORMATS"


def test_a_fixture_is_never_written_twice(tmp_path):
    with pytest.raises(SystemExit, match="Raise the version"):
        write("score", tmp_path)


def test_no_fixture_holds_an_absolute_path():
    absolute = re.compile(rb"(?<![\w.])/(home|Users|root|tmp|var|usr|opt|work)/")
    files = [path for path in FIXTURES.rglob("*") if path.is_file()]
    assert files and [path for path in files if absolute.search(path.read_bytes())] == []
