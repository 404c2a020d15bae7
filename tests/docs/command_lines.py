"""Checking a command without doing its work: its program and each of its flags must exist."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from itertools import dropwhile, groupby, takewhile
from pathlib import Path

from torch.distributed.run import get_args_parser

from asrkit.bin import main
from asrkit.commands.catalog import load_command
from asrkit.config import Settings, sources
from tests.helpers import ROOT, run

SCRIPTS = Path(sys.executable).parent
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("ASRKIT")}
ENVIRONMENT["PATH"] = f"{SCRIPTS}:{os.environ['PATH']}"
_SHELL_WORDS = {".", "cd", "done", "export", "for"}
_OURS = re.compile(r"asrkit|python|\w+\.py|\S*run\.sh|(benchmarks|tools|utils)/\S+")


def commands_in(script):
    """The words of each simple command, without redirections and leading assignments."""
    lexer = shlex.shlex(script.replace("\\\n", "").replace("\n", "\n;"), None, True, "();|&")
    lexer.whitespace_split = True
    for is_operator, group in groupby(lexer, lambda word: bool(re.fullmatch("[();|&]+", word))):
        named = dropwhile(re.compile(r"do$|\w+\+?=").match, group)
        words = [*takewhile(lambda word: not word.startswith(("<", ">")), named)]
        # What starts with a dash is the rest of a command, after a substitution.
        if words and not is_operator and not words[0].startswith("-"):
            yield words


def is_ours(words):
    return len(words) > 1 and _OURS.fullmatch(words[0])


def check(words, page, scratch):
    match words:
        case ["asrkit", *arguments]:
            _check_asrkit(arguments, page, scratch)
        case [name, *arguments] if name.endswith(".py") and hasattr(main, name[:-3]):
            _check_asrkit([*getattr(main, name[:-3]).args, *arguments], page, scratch)
        case ["python", "-m", module, *_]:
            assert find_spec(module), module
        case ["python", *command]:
            check(command, page, scratch)
        case ["torchrun", *arguments]:
            parsed = get_args_parser().parse_args(arguments)
            check([parsed.training_script, *parsed.training_script_args], page, scratch)
        case ["sbatch", *arguments]:
            script, *own = dropwhile(lambda word: not word.endswith(".sbatch"), arguments)
            assert (ROOT / script).exists()
            check(["./run.sh", *own], page, scratch)
        case [name, *arguments] if name.endswith("run.sh"):
            _check_recipe(_recipe(name, page, scratch), arguments)
        case [name, *arguments] if name.startswith("benchmarks/"):
            own = [*takewhile("--".__ne__, arguments)]
            _check_benchmark(ROOT / name, own, scratch)
            if passed_on := arguments[len(own) + 1 :]:
                check(["my-recipe/run.sh", *passed_on], page, scratch)
        case [name, *_] if "/" in name:
            assert (ROOT / name).exists(), name
        case [name, *_]:
            path = f"{ENVIRONMENT['PATH']}:{ROOT / 'utils'}"
            assert name in _SHELL_WORDS or shutil.which(name, path=path), name


def _check_asrkit(arguments, page, scratch):
    if arguments in (["--help"], ["data"]):
        return
    size = 2 if arguments[0] == "data" else 1
    name, own = " ".join(arguments[:size]), arguments[size:]
    command = load_command(name)
    Settings(sources.from_flags(own, {})[0]).refuse_unknown(
        command.documented_options, command.INERT
    )
    if "--" in own:
        handed_to = ["asr_recog.py"] if name == "decode" else []
        check([*handed_to, *own[own.index("--") + 1 :]], page, scratch)


def _recipe(name, page, scratch):
    if name.startswith("egs/"):
        return ROOT / name
    if name in ("run.sh", "./run.sh"):
        own = page.with_name("run.sh")
        return own if own.exists() else ROOT / "egs/demo/asr1/run.sh"
    if not (scratch / name).exists():
        run("new", (scratch / name).parent)
    return scratch / name


def _check_recipe(script, arguments):
    """A flag is one that the recipe's help lists or its script sets, or an option of training."""
    own = {*re.findall(r"^  (--\S+)", _help_of([script, *arguments], script.parent), re.MULTILINE)}
    own |= {f"--{name.replace('_', '-')}" for name in re.findall(r"\n(\w+)=", script.read_text())}
    if arguments != ["--help"]:
        assert len(arguments) % 2 == 0 and all(flag[:2] == "--" for flag in arguments[::2])
        others = {flag.replace("_", "-") for flag in arguments[::2]} - own - {"--config"}
        _check_asrkit(["asr-train", *(f"{flag}=1" for flag in others)], None, None)


def _check_benchmark(script, arguments, scratch):
    """Its help must name each flag, and each word that is no path, number or PLACEHOLDER."""
    assert script.exists(), script
    if named := [word for word in arguments if re.fullmatch(r"(--)?[a-z][\w-]*", word)]:
        known = re.findall(r"[\w-]+", _help_of([sys.executable, script], scratch))
        assert [word for word in named if word not in known] == []


def _help_of(command, directory):
    done = subprocess.run(
        [*command, "--help"], cwd=directory, env=ENVIRONMENT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr
