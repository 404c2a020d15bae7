"""Chainer's snapshots from earlier releases still resume."""

import pytest

from tests.stored.formats import FIXTURES, assert_opens_as_it_did


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("chainer.v*")), ids=lambda path: path.name)
def test_it_goes_on_as_it_did_when_it_was_written(fixture, tmp_path):
    assert_opens_as_it_did(fixture, tmp_path)
