"""A file is read whole, and once."""

import hashlib
import os
from pathlib import Path

import pytest

from asrkit.files import guarded_by, write_text
from asrkit.provenance import file_digests
from asrkit.provenance.guard import Guard, WouldLose
from asrkit.stored.journal import JOURNAL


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


def write_a_large_output(name, letter):
    with guarded_by(Guard("dump", [Path(name)])):
        write_text(Path(name), letter * 2**24)


def test_a_large_output_is_read_only_as_it_is_written(reads, monkeypatch):
    monkeypatch.setattr(file_digests, "SETTLED_AFTER_NS", 10**12)
    write_a_large_output("out", "a")
    write_a_large_output("out", "b")
    assert file_digests.of_file(Path("out")) == hashlib.sha256(b"b" * 2**24).hexdigest()
    assert len(reads) == 2 and "out" not in reads


@pytest.mark.parametrize("journal_has_its_time", [False, True])
def test_an_edit_of_a_large_output_is_kept_whatever_its_size_and_time(reads, journal_has_its_time):
    write_a_large_output("out", "a")
    if journal_has_its_time:
        entries, time = Path(JOURNAL).read_text(), os.stat("out").st_mtime_ns
        Path(JOURNAL).write_text(entries.replace('"size"', f'"mtime_ns": {time}, "size"'))
    rewrite_with_its_size_and_time("out", "x" * 2**24)
    with pytest.raises(WouldLose, match="changed since it was written"):
        write_a_large_output("out", "b")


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
