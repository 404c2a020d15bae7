"""Transcribing uses nothing that Windows or macOS lacks. Linux stands in, with that hidden."""

import subprocess
import sys

import pytest
import soundfile

from tests.media import encode
from tests.sound import save_pretrained
from tests.whisper import save_whisper

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds open files in /proc")

# The libraries are imported first: they have their own code for each platform.
WITHOUT_POSIX = """
import ctypes, glob, os, signal, sys, types
import av, filelock, numpy, soundfile, torch
if "--transformers" in sys.argv:
    from transformers import AutoFeatureExtractor, AutoTokenizer, Wav2Vec2ForCTC

for name in "fcntl resource pwd grp termios tty pty syslog".split():
    sys.modules[name] = None
for name in '''
    sched_getaffinity sched_setaffinity pread pwrite fork register_at_fork getuid geteuid setsid
    sysconf killpg getpgid mkfifo nice statvfs chown fchmod O_NOFOLLOW O_NONBLOCK O_DIRECTORY
'''.split():
    delattr(os, name)
on_windows = "SIGABRT SIGFPE SIGILL SIGINT SIGSEGV SIGTERM SIG_DFL SIG_IGN".split()
for name in [*filter(str.isupper, dir(signal)), "pthread_sigmask", "alarm", "setitimer"]:
    if name not in on_windows:
        delattr(signal, name)
ctypes.CDLL = None  # no glibc, and no GNU OpenMP


def refuse_to_move_an_open_file(event, arguments):
    if event in ("os.rename", "os.remove"):
        held = {os.path.realpath(each) for each in glob.glob("/proc/self/fd/*")}
        paths = [os.path.realpath(each) for each in arguments if isinstance(each, str)]
        if held.intersection(paths):
            raise PermissionError(13, "the file is open")


sys.addaudithook(refuse_to_move_an_open_file)
from asrkit import files
from asrkit.machine import runtime, threads

files._IS_WINDOWS = True
runtime.sys = threads.sys = types.SimpleNamespace(**vars(sys) | {"platform": "win32"})

from asrkit import Transcriber
from asrkit.bin.main import main

model, audio, output = sys.argv[1:4]
print(Transcriber.load(model).transcribe(audio).text)
for _ in range(2):  # the second run replaces its own output
    assert main(["transcribe", "--model", model, audio, "--output-dir", output]) == 0
"""


def transcribe(model, audio, folder, *flags):
    (folder / f".{audio.stem}.txt.1.partial").touch()  # a killed writer's
    command = [sys.executable, "-c", WITHOUT_POSIX, model, audio, folder, *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (folder / f"{audio.stem}.txt").read_text().split()[1:] == done.stdout.split()
    assert {path.name for path in folder.glob(".*")} == {".asrkit_written", ".asrkit_recognized"}
    return done.stdout.strip()


@pytest.mark.slow
def test_a_packed_model_transcribes(shipped, tones, tmp_path):
    said = transcribe(shipped / "exp" / "tones" / "model", tones.audio("s0-00"), tmp_path)
    assert said == tones.transcripts["s0-00"]


@pytest.mark.slow
@pytest.mark.parametrize("save", [save_whisper, save_pretrained])
def test_a_model_in_transformers_format_transcribes_compressed_audio(save, tones, tmp_path):
    pytest.importorskip("transformers")
    save(tmp_path / "model")
    samples, _ = soundfile.read(tones.audio("s0-00"), dtype="float32")
    encode(audio := tmp_path / "a.m4a", samples, "ipod", "aac")
    transcribe(tmp_path / "model", audio, tmp_path, "--transformers")
