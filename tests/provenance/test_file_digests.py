"""A file is read whole, and once."""

import hashlib
import os
from pathlib import Path

import pytest

from asrkit.provenance import file_digests


@pytest.fixture
def reads(tmp_path, monkeypatch):
    """The names of the files that are read, with a cache of the test's own."""
    names, read = [], file_digests.digest_of
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(file_digests.CACHE_DIR, str(tmp_path / "cache"))
    monkeypatch.setattr(file_digests, "SETTLED_AFTER_NS", 0)
    monkeypatch.setattr(file_digests, "digest_of", lambda p: names.append(p.name) or read(p))
    for name in "abc":
        Path(name).write_text(name)
    return names


def rewrite_with_its_size_and_time(name, content):
    before = os.stat(name)
    while os.stat(name).st_ctime_ns == before.st_ctime_ns:
        Path(name).write_text(content)
        os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_only_a_changed_file_is_read_again(reads):
    before = file_digests.of_group("abc")
    assert file_digests.of_group("abc") == before
    assert file_digests.of_file(Path("a")) == hashlib.sha256(b"a").hexdigest()
    assert sorted(reads) == ["a", "b", "c"]
    rewrite_with_its_size_and_time("b", "x")
    assert file_digests.of_group("abc") != before and reads[3:] == ["b"]


def test_a_file_that_has_only_just_changed_is_not_trusted(reads, monkeypatch):
    monkeypatch.setattr(file_digests, "SETTLED_AFTER_NS", 10**12)
    assert file_digests.of_group("a") == file_digests.of_group("a") and reads == ["a", "a"]


def test_a_deleted_file_is_no_change_and_hides_none(reads):
    before = file_digests.of_group("abc")
    os.remove("a")
    assert file_digests.of_group("abc") == before
    Path("b").write_text("other")
    assert file_digests.of_group("abc").startswith("3:") and file_digests.of_group("abc") != before


def test_what_is_no_file_is_not_opened(reads):
    os.mkfifo("pipe")
    assert [*file_digests.of_files(["pipe", ".", "gone", "nul\0", "a"])] == ["a"]


@pytest.mark.parametrize("obstacle", ["cache", "cache/digests.sqlite"])
def test_a_cache_that_cannot_be_used_only_costs_time(reads, obstacle):
    Path(obstacle).parent.mkdir(exist_ok=True)
    Path(obstacle).write_text("no database" * 99)
    assert file_digests.of_group("a") == file_digests.of_group("a") != "" and reads == ["a", "a"]
