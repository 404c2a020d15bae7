"""Voices of eSpeak NG, of Piper, and of any other program.

Each is run without a shell, and reads the text on its standard input.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from asrkit.errors import UserError, did_you_mean, import_extra
from asrkit.files import read_json
from asrkit.provenance import file_digests

_WORDS_PER_MINUTE = 160
_INHUMAN_VARIANTS = re.compile(
    "robo|whisper|croak|demonic|fast|ricishay|tweaky|announcer|kaukovalta|storm|^mr$", re.IGNORECASE
)
_PIPER_REPOSITORY = "rhasspy/piper-voices"
_PIPER_NAME = re.compile(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)")
_MAX_PIPER_SPEAKERS = 64  # each costs a start of the program for each tempo
_HOW_TO_GET = {
    "espeak-ng": "Install eSpeak NG, as with `apt install espeak-ng` or `brew install espeak-ng`.",
    "piper": "Run `pip install 'asrkit[piper]'`, or in a clone `tools/install.sh piper`.",
}


@dataclass(frozen=True)
class Voice(ABC):
    name: str  # the speaker's, in the data directory
    edition: str  # changes with whatever would change the sound

    @abstractmethod
    def say(self, lines: Sequence[str], tempo: float, folder: Path) -> Iterator[Path]:
        """Yield an audio file for each line, in this empty folder. A tempo above 1 is faster."""


@dataclass(frozen=True)
class EspeakVoice(Voice):
    voice: str

    def say(self, lines: Sequence[str], tempo: float, folder: Path) -> Iterator[Path]:
        speed, wav = str(round(_WORDS_PER_MINUTE * tempo)), folder / "said.wav"
        for line in lines:
            _run(["espeak-ng", "--stdin", "-b1", "-v", self.voice, "-s", speed, "-w", wav], line)
            yield wav


@dataclass(frozen=True)
class PiperVoice(Voice):
    model: Path
    speaker: int

    def say(self, lines: Sequence[str], tempo: float, folder: Path) -> Iterator[Path]:
        voice = f"--model={self.model}", f"--speaker={self.speaker}", f"--length-scale={1 / tempo}"
        without_noise = "--noise-scale=0", "--noise-w-scale=0"  # since Piper takes no seed
        _run(["piper", *voice, *without_noise, f"--output-dir={folder}"], "\n".join(lines))
        files = sorted(folder.glob("*.wav"), key=lambda path: int(path.stem))  # named by the time
        if len(files) != len(lines):
            raise UserError(f"piper wrote {len(files)} files for {len(lines)} sentences")
        yield from files


@dataclass(frozen=True)
class ProgramVoice(Voice):
    command: tuple[str, ...]
    voice: str

    def say(self, lines: Sequence[str], tempo: float, folder: Path) -> Iterator[Path]:
        wav = folder / "said.wav"
        values = {"{voice}": self.voice, "{tempo}": f"{tempo:g}", "{wav}": str(wav)}
        words = [re.sub(r"\{\w+\}", lambda m: values.get(m[0], m[0]), w) for w in self.command]
        for line in lines:
            wav.unlink(missing_ok=True)
            output = _run(words, line)
            if not (wav.exists() or output):
                cure = "It must write audio to {wav}, or to its standard output."
                raise UserError(f"'{words[0]}' made no audio", cure=cure)
            if not wav.exists():
                wav.write_bytes(output)
            yield wav


def voices_named(entry: str, language: str, program: str | None) -> list[Voice]:
    """List the voices that one entry of --voices stands for."""
    match entry.partition(":"):
        case "espeak", _, name:
            return _espeak_voices(name or language)
        case "piper", _, name if name:
            return _piper_voices(name)
        case "program", _, name:
            return [_program_voice(program, name)]
    cure = "Give espeak, espeak:LANGUAGE[+VARIANT], piper:VOICE or program:VOICE."
    raise UserError(f"'{entry}' names no voice", cure=cure)


def _espeak_voices(name: str) -> list[Voice]:
    """List eSpeak NG's voices: each accent of a language in each variant, unless one is named."""
    language, _, chosen = name.lower().replace("_", "-").partition("+")
    listed = [row for row in _espeak_listing(language) if not row[1].startswith(("mb/", "!v/"))]
    accents = [row for row in listed if f"{row[0]}-".startswith(f"{language}-")] or listed[:1]
    if not accents:
        cure = "`espeak-ng --voices` lists its languages."
        raise UserError(f"eSpeak NG has no voice for '{language}'", cure=cure)
    known = {file[3:].lower(): file[3:] for _, file in _espeak_listing("variant")}
    if chosen and chosen not in known:
        raise UserError(f"eSpeak NG has no variant '{chosen}'", cure=did_you_mean(chosen, known))
    variants = [chosen] if chosen else sorted(v for v in known if not _INHUMAN_VARIANTS.search(v))
    version = _run(["espeak-ng", "--version"]).decode().partition("Data at")[0]
    return [
        EspeakVoice(_as_id("espeak", variant), f"{version}{file}", f"{file}+{known[variant]}")
        for _, file in sorted(accents)
        for variant in variants
    ]


def _espeak_listing(language: str) -> list[tuple[str, str]]:
    """List the language and the file of each of eSpeak NG's voices."""
    _, *rows = _run(["espeak-ng", f"--voices={language}"]).decode().splitlines()
    return [(fields[1].lower(), fields[4]) for fields in map(str.split, rows)]


def _piper_voices(name: str) -> list[Voice]:
    _find("piper")  # before a download that would be of no use
    model = Path(name).absolute() if name.endswith(".onnx") else _downloaded(name)
    if not model.is_file():
        raise UserError("there is no such Piper voice", where=model)
    count = read_json(Path(config := f"{model}.json")).get("num_speakers", 1)
    digest = file_digests.of_group([str(model), config])
    return [
        PiperVoice(_as_id(model.stem, str(speaker) * (count > 1)), digest, model, speaker)
        for speaker in range(0, count, -(-count // _MAX_PIPER_SPEAKERS))
    ]


def _downloaded(name: str) -> Path:
    cure = f"Give an .onnx file, or a voice of {_PIPER_REPOSITORY} such as en_US-john-medium."
    if not (parts := _PIPER_NAME.fullmatch(name)):
        raise UserError(f"'{name}' is not the name of a Piper voice", cure=cure)
    hub, file = import_extra("huggingface_hub", "piper"), parts.expand(r"\2/\1/\3/\4/\g<0>.onnx")
    try:
        hub.hf_hub_download(_PIPER_REPOSITORY, f"{file}.json")
        return Path(hub.hf_hub_download(_PIPER_REPOSITORY, file))
    except Exception as error:  # each HTTP library that it has used has its own
        cause = f"cannot be fetched ({type(error).__name__})"
        raise UserError(cause, where=name, cure=f"Check the network. {cure}") from None


def _program_voice(program: str | None, name: str) -> Voice:
    try:
        words = tuple(shlex.split(program or ""))
    except ValueError as error:
        raise UserError(f"--program cannot be split into words ({error})") from None
    if not words:
        raise UserError("a voice of a program needs --program")
    if any("{text}" in word for word in words):
        raise UserError("--program has no {text}", cure="The text is on its standard input.")
    _find(words[0])
    edition = repr((words, name, file_digests.of_group([shutil.which(words[0]) or "", *words])))
    return ProgramVoice(_as_id("program", name), edition, words, name)


def _as_id(*parts: str) -> str:
    return re.sub(r"\W", "_", "_".join(filter(None, parts)))


def _find(program: str) -> str:
    """Find a program, also beside Python, where pip puts it and the PATH may not look."""
    path = os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)])
    if not (found := shutil.which(program, path=path)):
        raise UserError(f"there is no program '{program}'", cure=_HOW_TO_GET.get(program, ""))
    return found


def _run(words: Sequence[str | Path], text: str = "") -> bytes:
    done = subprocess.run(
        [_find(str(words[0])), *words[1:]],
        input=f"{text}\n".encode(),
        env=os.environ | {"PYTHONUTF8": "1"},
        capture_output=True,
        check=False,
    )
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip()[-500:]
        raise UserError(f"'{words[0]}' ended with status {done.returncode}: {complaint}")
    return done.stdout
