"""The `asrkit` command, and ESPnet1's names for its subcommands."""

import io
import logging
import os
import sys
from collections.abc import Iterable, Sequence
from functools import partial

import asrkit
from asrkit.commands.catalog import COMMANDS, GROUPS, load_command
from asrkit.commands.guarding import tracked
from asrkit.config import Settings
from asrkit.config.settings import CommonOptions
from asrkit.errors import OutOfMemory, UserError, is_out_of_memory
from asrkit.machine.runtime import lasting_objects, load_numpy_with_one_thread
from asrkit.provenance.guard import UNGUARDED
from asrkit.recipes.stages import utils_directory

_HELP = {"-h", "--help"}
_USAGE = "usage: asrkit COMMAND [options]. Each command has its own --help."
_WHERE_NEXT = """\
To transcribe:  asrkit transcribe --model openai/whisper-base talk.mp3
To fine-tune:   asrkit new DIR; DIR/run.sh --data recordings.csv --pretrained openai/whisper-base
To add a loss:  asrkit asr-train --objective file.py:Class, as in docs/extending.md
To install:     pip install ".[transformers]" in a clone; docs/install.md has the other extras"""


def main(argv: Sequence[str] | None = None) -> int:
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name == "--version":
        print(f"asrkit {asrkit.__version__}")
        return 0
    if name == "--utils":
        print(utils_directory())
        return 0
    if name in _HELP:
        print(_overview())
        return 0
    group = [command for command in COMMANDS if command.startswith(f"{name} ")]
    if group and arguments and arguments[0] not in _HELP:
        name, group = f"{name} {arguments.pop(0)}", []
    if group:
        print(f"{_USAGE}\n\n{_listing(group)}")
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # like all that is written, whatever the locale
    try:
        return _run(name.replace("_", "-"), arguments) or 0
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as in `asrkit score ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        print(f"asrkit {name}: error: {error}", file=sys.stderr)
        return 1


def _overview() -> str:
    groups = (f"{title}:\n{_listing(names)}" for title, names in GROUPS.items())
    return "\n\n".join([_USAGE, *groups, _WHERE_NEXT])


def _listing(names: Iterable[str]) -> str:
    return "\n".join(f"  {name:15}{COMMANDS[name][1]}" for name in names)


def _run(name: str, arguments: list[str]) -> int | None:
    load_numpy_with_one_thread()
    with lasting_objects():
        command = load_command(name)
    own_words = arguments[: arguments.index("--")] if "--" in arguments else arguments
    if _HELP & set(own_words):
        print(command.help(arguments))
        return 0
    settings, classes = command.parse(arguments, before_checks=_start_logging)
    try:
        with tracked(command, settings, classes):
            return command.run(settings)
    except (MemoryError, OutOfMemory, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        cause = str(error) if isinstance(error, OutOfMemory) else "there is not enough memory"
        raise UserError(cause, cure=command.TO_SAVE_MEMORY) from None


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        return prefix + record.getMessage()


def _start_logging(settings: Settings) -> None:
    """Show our messages, and with --verbose those of a user's own `logging.info` too, once."""
    ours, others = logging.StreamHandler(), logging.StreamHandler()
    for handler in (ours, others):
        handler.setFormatter(_Formatter())
    others.addFilter(_has_no_handler)
    logger, root = logging.getLogger("asrkit"), logging.getLogger()
    logger.handlers = [ours]
    root.handlers = [*(each for each in root.handlers if type(each) is not type(others)), others]
    is_verbose = settings.get(CommonOptions).verbose > 0
    logger.setLevel(logging.DEBUG if is_verbose else logging.INFO)
    root.setLevel(logging.INFO if is_verbose else logging.WARNING)


def _has_no_handler(record: logging.LogRecord) -> bool:
    logger = logging.getLogger(record.name)
    while logger.parent and not logger.handlers:
        logger = logger.parent
    return not logger.parent


def espnet_script(name: str, arguments: Sequence[str] | None = None) -> int:
    """Run a command under ESPnet1's name for it, and so replace whatever is at its outputs."""
    os.environ[UNGUARDED] = "true"
    return main([name, *(sys.argv[1:] if arguments is None else arguments)])


asr_train = partial(espnet_script, "asr-train")
asr_recog = partial(espnet_script, "asr-recog")
asr_align = partial(espnet_script, "align")
lm_train = partial(espnet_script, "lm-train")
tts_train = partial(espnet_script, "tts-train")
tts_decode = partial(espnet_script, "tts-decode")
average_checkpoints = partial(espnet_script, "average")
