"""`asrkit download`, against a server of our own on loopback."""

import hashlib
import io
import random
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from asrkit.bin.main import main

CONTENT = random.Random(0).randbytes(50_000)


def archive(name="top/etc/file", kind=tarfile.REGTYPE):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = kind, "elsewhere"
        member.size = len(CONTENT) if member.isfile() else 0
        tar.addfile(member, io.BytesIO(CONTENT))
    return packed.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.ranges else 0
        server.starts.append(start)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(server.content) - start))
        self.end_headers()
        self.wfile.write(
            server.content[start:][: server.patience.pop(0) if server.patience else None]
        )

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(content=archive(), ranges=True, starts=[], patience=[])
        server.fetch = lambda to, *flags: main(
            ["download", *flags, f"http://127.0.0.1:{server.server_port}/a", str(to)]
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_goes_on_in_the_next_run(server, tmp_path, ranges):
    server.ranges, server.patience = ranges, [1000] * 3
    assert server.fetch(tmp_path / "an4") == 1 and not (tmp_path / "an4").exists()
    assert server.fetch(tmp_path / "an4") == server.fetch(tmp_path / "an4") == 0
    assert server.starts == ([0, 1000, 2000, 3000] if ranges else [0] * 4)
    assert (tmp_path / "an4" / "etc" / "file").read_bytes() == CONTENT
    assert [path.name for path in tmp_path.iterdir()] == ["an4"]


@pytest.mark.parametrize(
    "content",
    [
        archive("../../escaped"),
        archive(kind=tarfile.SYMTYPE),
        archive()[:-8] + bytes(8),
        b"<html>Sign in</html>",
    ],
    ids=["escape", "link", "checksum", "page"],
)
def test_an_unsafe_or_damaged_archive_leaves_nothing(server, tmp_path, content):
    server.content = content
    assert server.fetch(tmp_path / "an4") == 1
    assert not list(tmp_path.iterdir())


def test_with_no_way_to_download_it_says_what_to_put_where(tmp_path, capsys):
    assert main(["download", (tmp_path / "absent.tar.gz").as_uri(), str(tmp_path / "an4")]) == 1
    assert f"so that its folder is {tmp_path / 'an4'}" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["md5", "sha256", "content"])
def test_a_download_must_match_its_checksum(server, tmp_path, capsys, kind):
    listing = f"{hashlib.sha256(CONTENT).hexdigest()}  ./etc/file\n".encode()
    digest = hashlib.sha256(listing) if kind == "content" else hashlib.new(kind, server.content)
    flag, right = f"--checksum={kind}:{digest.hexdigest().upper()}", server.content
    server.content = archive("top/etc/another")
    assert server.fetch(tmp_path / "an4", flag) == 1 and not list(tmp_path.iterdir())
    assert f"not {kind}:{digest.hexdigest()}" in capsys.readouterr().err
    server.content = right
    assert server.fetch(tmp_path / "an4", flag[:-1]) == 1 and len(server.starts) == 1
    assert server.fetch(tmp_path / "an4", flag) == 0


def test_a_full_disk_is_named(server, tmp_path, capsys):
    (tmp_path / "an4.tar.gz.download").symlink_to("/dev/full")
    assert server.fetch(tmp_path / "an4") == 1
    assert "an4: cannot be written (No space left" in capsys.readouterr().err
