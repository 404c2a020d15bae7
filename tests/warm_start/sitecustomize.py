"""Hands an `asrkit` command that a test has started to server.py, and stands in for its process."""

import marshal
import os
import sys

SOCKET = "WARM_START_SOCKET"  # without this variable, commands start as a user's do
_READ_ON_IMPORT = ("HF_", "LD_", "MKL_", "OMP_", "ONEDNN_MAX", "ATEN", "CUDA_", "XDG_CACHE", "HOME")


def socket_for_this_process():
    """A process that would import the libraries differently, or has its own network, finds none."""
    import locale
    import zlib

    given = {k: v for k, v in os.environ.items() if k.startswith(_READ_ON_IMPORT)}
    given.pop("HF_HUB_OFFLINE", None)  # the server passes it on
    network = os.readlink("/proc/self/ns/net")  # the tests' clusters have their own
    traits = sys.prefix, locale.getpreferredencoding().lower(), sorted(given.items()), network
    return f"{os.environ[SOCKET]}.{zlib.crc32(repr(traits).encode())}"


def _is_asrkit(words):
    folder, name = os.path.split(words[0])
    is_installed = folder == os.path.dirname(sys.executable)
    return words[:2] == ["-m", "asrkit"] or (is_installed and name.endswith(("asrkit", ".py")))


def _hand_over(words):
    import signal
    import socket

    files = [n for n in map(int, os.listdir("/dev/fd")) if os.path.exists(f"/dev/fd/{n}")]
    with socket.socket(socket.AF_UNIX) as server:
        if server.connect_ex(socket_for_this_process()):
            return
        socket.send_fds(server, [b"."], files)
        server.sendall(marshal.dumps((words, files, os.getcwd(), dict(os.environ), sys.path)))
        answers = map(int, server.makefile())
        pid = next(answers)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
            signal.signal(number, lambda number, _: os.kill(pid, number))
        status = next(answers)
    os._exit(status if status >= 0 else 128 - status)


if SOCKET in os.environ and sys.orig_argv[1:] and _is_asrkit(sys.orig_argv[1:]):
    _hand_over(sys.orig_argv[1:])
