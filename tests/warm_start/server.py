"""Runs each command in a fork of a process that has already imported the large libraries.

A toy recipe starts dozens of commands, which would spend most of their time importing torch and
transformers. Each still imports asrkit itself, with its own files, directory and environment.
"""

import atexit
import fcntl
import gc
import importlib
import marshal
import os
import runpy
import select
import signal
import socket
import socketserver
import sys
import traceback
from pathlib import Path

from sitecustomize import socket_for_this_process

LIBRARIES = """torch._dynamo matplotlib.figure matplotlib.backends.backend_agg soundfile yaml
    transformers.models.whisper.modeling_whisper transformers.models.wav2vec2.modeling_wav2vec2
    transformers.models.auto.processing_auto"""


class Command(socketserver.BaseRequestHandler):
    def handle(self):
        _, files, *_ = socket.recv_fds(self.request, 1, 64)
        words, numbers, *place = marshal.load(self.request.makefile("rb"))
        if not (pid := os.fork()):
            self.request.close()
            self.server.socket.close()
            take_files(dict(zip(numbers, files, strict=True)))
            enter(*place)
            os._exit(status_of(words))
        for file in files:
            os.close(file)
        self.request.sendall(b"%d\n" % pid)
        if self.request in select.select([self.request, os.pidfd_open(pid)], [], [])[0]:
            os.kill(pid, signal.SIGKILL)  # as its stand-in has been
        else:
            self.request.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def take_files(files):
    moved = {n: fcntl.fcntl(file, fcntl.F_DUPFD, max(files) + 1) for n, file in files.items()}
    for file in files.values():
        os.close(file)
    for number, file in moved.items():
        os.dup2(file, number)
        os.close(file)
    # The old ones remember what kind of file they were opened on.
    sys.stdin = os.fdopen(0, closefd=False)
    sys.stdout = os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)


def enter(directory, environment, path):
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:] = path
    sys.modules["huggingface_hub"].constants.HF_HUB_OFFLINE = "HF_HUB_OFFLINE" in environment
    sys.modules["numpy"].random.seed()
    sys.modules["torch"].default_generator.seed()


def status_of(words):
    try:
        if words[0] == "-m":
            sys.argv = words[1:]
            sys.path.insert(0, os.getcwd())
            runpy.run_module(words[1], run_name="__main__", alter_sys=True)
        else:
            sys.argv = words
            runpy.run_path(words[0], run_name="__main__")
    except SystemExit as leaving:
        return leaving.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        atexit._run_exitfuncs()
        sys.stdout.flush()
    return 0


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    max_children, request_queue_size = 1000, 100
    tests = os.getppid()

    def service_actions(self):
        super().service_actions()
        if os.getppid() != self.tests:
            Path(self.server_address).unlink()
            os._exit(0)


if __name__ == "__main__":
    address = socket_for_this_process()
    for name in LIBRARIES.split():
        importlib.import_module(name)
    gc.freeze()
    Server(address, Command).serve_forever()
