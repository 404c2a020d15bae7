"""What an ESPnet1 recipe calls that asrkit lacks: in run.sh, and in each script that it reaches."""

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cache
from pathlib import Path

from asrkit.recipes.adoption import BACKUP, IN_KALDI, provided_scripts
from asrkit.recipes.calls import Call, Script

_ESPNET_COMMANDS = {
    "asr_align": "align",
    "asr_recog": "asr-recog",
    "asr_train": "asr-train",
    "average_checkpoints": "average",
    "lm_train": "lm-train",
    "tts_decode": "tts-decode",
    "tts_train": "tts-train",
}
_KALDI_PROGRAM = (
    r"(?:agglomerative|ali|align|append|apply|compute|copy|est|extract|feat|gmm|ivector|lattice"
    r"|matrix|nnet\d?|paste|process|select|splice|subsample|subset|transform|wav)(?:-[a-z]+)+"
    r"|add-deltas|fst[a-z]+"
)
_KALDI_IN_A_PIPE = re.compile(rf"(?:\b(?:ark|scp)[,\w]*:|\|) *({_KALDI_PROGRAM}) ")
_UNDER_A_ROOT = re.compile(r"\$\{(KALDI|MAIN)_ROOT\}/+([\w./-]+)")
_IN_THE_RECIPE = re.compile(r"(\./)*(utils|steps|sid|local)/[\w./${}-]+\.(sh|py|pl)")
_OF_KALDI_OR_ESPNET = re.compile(
    r"(egs|src|utils|espnet|tools/(sctk|sph2pipe|openfst)).*\w(?<!bin)"
)
_IMPORT = re.compile(rb"^\s*(?:from|import) +(espnet2?\b[\w.]*)", re.MULTILINE)
_ONLY = re.compile(r"^only (\w+) (.*)", re.MULTILINE)


class Kind(Enum):
    LACKING = "It calls what asrkit lacks"
    REFUSED = "It configures what asrkit refuses"
    ABSENT = "It names files of its own that are not there"
    NOT_INSTALLED = "It calls other tools, which are not installed"
    OTHER_CONFIG = "asrkit also refuses these configs, which it does not use by default"


@dataclass(frozen=True)
class Gap:
    kind: Kind
    what: str
    where: str


class Survey:
    """The `gaps` of a recipe, and its `calls` of what asrkit provides, each with its place.

    Every branch of a script counts, whether or not the defaults lead there.
    """

    def __init__(self, recipe: Path) -> None:
        self.gaps: list[Gap] = []
        self.calls: list[tuple[Call, str]] = []
        self._recipe, self._provided = recipe, provided_scripts()
        self._seen = {(recipe / name).resolve() for name in ("path.sh", "cmd.sh")}
        self._functions: set[str] = set()
        path_files = (recipe / "path.sh", recipe / BACKUP / "path.sh")
        self._to_install = {c.program for p in path_files if p.exists() for c in Script(p).calls()}
        self._read(recipe / "run.sh")
        for launcher in _launchers(recipe / "cmd.sh"):
            self._follow(Call(launcher, (), 0), "cmd.sh")
        self.gaps = [gap for gap in self.gaps if gap.what not in self._functions]

    def _read(self, path: Path) -> None:
        if path.resolve() in self._seen:
            return
        self._seen.add(path.resolve())
        name, content = os.path.relpath(path, self._recipe), path.read_bytes()
        if path.suffix == ".sh" or re.match(rb"#!.*sh\b", content):
            self._read_shell(Script(path), name)
        elif imported := _IMPORT.search(content):
            self._note(Kind.LACKING, f"the module {imported[1].decode()}", name)

    def _read_shell(self, script: Script, name: str) -> None:
        self._functions |= script.functions()
        for _, value, line in script.values():
            self._look_into(value, f"{name}:{line}")
        for call in script.calls():
            where = f"{name}:{call.line}"
            if call.program not in ("echo", "printf"):
                self._follow(call, where)
                for word in (call.program, *call.arguments):
                    self._look_into(word, where)

    def _look_into(self, word: str, where: str) -> None:
        """A word may name a script, or hold a pipe of Kaldi's programs."""
        if _IN_THE_RECIPE.fullmatch(word):
            self._follow(Call(word, (), 0), where)
        for program in _KALDI_IN_A_PIPE.findall(word):
            self._follow(Call(program, (), 0), where)
        for root, path in _UNDER_A_ROOT.findall(word):
            if root == "KALDI" and (linked := _in_place_of(path)):
                self._follow(Call(linked, (), 0), where)
            elif _OF_KALDI_OR_ESPNET.fullmatch(path) and path not in self._provided:
                self._note(Kind.LACKING, f"${root}_ROOT/{path}", where)

    def _follow(self, call: Call, where: str) -> None:
        program = os.path.normpath(call.program.removeprefix("\\"))
        if program in (".", "source"):
            if call.arguments and (self._recipe / call.arguments[0]).is_file():
                self._follow(Call(call.arguments[0], (), call.line), where)
        elif ours := self._provided.get(program if "/" in program else f"utils/{program}"):
            self.calls.append((Call(ours.name, call.arguments, call.line), where))
            for flag in _refused_flags(ours, call):
                self._note(Kind.LACKING, f"{ours.name} {flag}", where)
        elif command := _ESPNET_COMMANDS.get(re.sub(r"^espnet\.bin\.|\.py$", "", program)):
            self.calls.append((Call(command, call.arguments, call.line), where))
        elif own := self._own_files(program):
            for path in own:
                self._read(path)
        elif kind := self._kind_of_missing(program):
            self._note(kind, program, where)

    def _own_files(self, program: str) -> list[Path]:
        if program.startswith(("/", "$")):
            return []
        pattern = re.sub(r"\$\{\w+\}", "*", glob.escape(program))
        patterns = [pattern] if "/" in program else [pattern, f"utils/{pattern}"]
        found = (path for each in patterns for path in glob.glob(each, root_dir=self._recipe))
        return [self._recipe / path for path in sorted(found) if (self._recipe / path).is_file()]

    def _kind_of_missing(self, program: str) -> Kind | None:
        """Classify a program that the recipe lacks. None if it is installed or may yet be made."""
        if not re.fullmatch(r"[A-Za-z._][\w./+-]*", program):
            return None
        if program.startswith(("local/", "../../../")):
            is_kaldis = "/kaldi/" in os.path.realpath(self._recipe / program)
            return Kind.LACKING if is_kaldis else Kind.ABSENT
        if "/" in program:
            return Kind.LACKING if program.startswith(("utils/", "steps/", "sid/")) else None
        is_script = re.fullmatch(r".+\.(sh|py|pl)|espnet2?\..+", program)
        if re.fullmatch(_KALDI_PROGRAM, program) or (is_script and program not in self._to_install):
            return Kind.LACKING
        return None if program in _builtins() or shutil.which(program) else Kind.NOT_INSTALLED

    def _note(self, kind: Kind, what: str, where: str) -> None:
        if all(gap.what != what for gap in self.gaps):
            self.gaps.append(Gap(kind, what, where))


def _in_place_of(path_in_kaldi: str) -> str | None:
    for name, target in IN_KALDI.items():
        if Path(path_in_kaldi).is_relative_to(name):
            linked = target + path_in_kaldi.removeprefix(name)
            return linked if "/" in linked.rstrip("/") else None
    return None


def _launchers(cmd_sh: Path) -> set[str]:
    """List the launchers that cmd.sh sets at its top level, or in its cmd_backend's branch."""
    if not cmd_sh.exists():
        return set()
    script = Script(cmd_sh)
    values = [value for name, value in script.defaults.items() if name.endswith("_cmd")]
    if backend := script.defaults.get("cmd_backend"):
        text = cmd_sh.read_bytes().decode(errors="replace")
        branch = rf"cmd_backend\W+= *\W?{re.escape(backend)}\b.*then(?s:(.*?))\n(?:elif|else|fi)\b"
        for lines in re.findall(branch, text):
            values += re.findall(r"(?m)^[^#\n]*_cmd=\W?([\w./-]+)", lines)
    return {value.split()[0] for value in values if value.strip()}


def _refused_flags(script: Path, call: Call) -> Iterator[str]:
    """Our scripts name each option that they take, and limit its values with thin.sh's `only`."""
    if script.name == "spm_train":  # which hands them all to sentencepiece
        return
    source = script.read_text(encoding="utf-8")
    if script.name == "make_fbank_pitch.sh":
        source += script.with_name("make_fbank.sh").read_text(encoding="utf-8")
    allowed = {name: values.replace("'", "").split(" ") for name, values in _ONLY.findall(source)}
    for flag, value in call.flags().items():
        name = flag.replace("-", "_")
        if not re.search(rf"(?<![a-z]){name}(?![a-z])", source.replace("-", "_")):
            yield f"--{flag}"
        elif value is not None and value not in allowed.get(name, [value]):
            yield f"--{flag} {value}"


@cache
def _builtins() -> list[str]:
    command = ["bash", "-c", "compgen -b -k"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
