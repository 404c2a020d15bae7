"""The `asrkit` command, and ESPnet1's names for its subcommands."""

import io
import logging
import os
import sys
from collections.abc import Sequence
from functools import partial

import asrkit
from asrkit.commands.catalog import COMMANDS, check_options, command_module, option_classes
from asrkit.commands.steps import tracked
from asrkit.config import Settings
from asrkit.config.help import as_text
from asrkit.config.settings import CommonOptions
from asrkit.errors import OutOfMemory, UserError, did_you_mean, is_out_of_memory
from asrkit.machine.runtime import lasting_objects, load_numpy_with_one_thread
from asrkit.provenance.guard import UNGUARDED
from asrkit.recipes.stages import utils_directory

_HELP = {"-h", "--help"}


def main(argv: Sequence[str] | None = None) -> int:
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name == "--version":
        print(f"asrkit {asrkit.__version__}")
        return 0
    if name == "--utils":
        print(utils_directory())
        return 0
    group = [command for command in COMMANDS if command.startswith(f"{name} ")]
    if group and arguments and arguments[0] not in _HELP:
        name, group = f"{name} {arguments.pop(0)}", []
    if group or name in _HELP:
        listing = "".join(f"  {command:15}{COMMANDS[command]}\n" for command in group or COMMANDS)
        print(f"usage: asrkit COMMAND [options]\n\n{listing}\nEach command has its own --help.")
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


def _run(name: str, arguments: list[str]) -> int | None:
    if name not in COMMANDS:
        raise UserError("there is no such command", cure=did_you_mean(name, COMMANDS))
    load_numpy_with_one_thread()
    with lasting_objects():
        command = command_module(name)
    own_words = arguments[: arguments.index("--")] if "--" in arguments else arguments
    classes, known = option_classes(command, arguments)
    if _HELP & set(own_words):
        print(as_text(f"asrkit {name}", command.__doc__ or "", known))
        return 0
    settings = Settings.from_command_line(arguments, known)
    _start_logging(settings.get(CommonOptions).verbose)
    check_options(command, settings, classes, known)  # so that every mistake shows before any work
    try:
        with tracked(name, command, settings, classes):
            status: int | None = command.run(settings)
    except (MemoryError, OutOfMemory, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        cause = str(error) if isinstance(error, OutOfMemory) else "there is not enough memory"
        cure = getattr(command, "TO_SAVE_MEMORY", "Give it less at once, or a larger machine.")
        raise UserError(cause, cure=cure) from None
    return status


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        return prefix + record.getMessage()


def _start_logging(verbose: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logger = logging.getLogger("asrkit")
    logger.handlers = [handler]
    logger.setLevel(logging.DEBUG if verbose > 0 else logging.INFO)


def espnet_script(name: str, arguments: Sequence[str] | None = None) -> int:
    """As in ESPnet1, whatever is at an output's path is replaced."""
    os.environ[UNGUARDED] = "true"
    return main([name, *(sys.argv[1:] if arguments is None else arguments)])


asr_train = partial(espnet_script, "asr-train")
asr_recog = partial(espnet_script, "asr-recog")
asr_align = partial(espnet_script, "align")
lm_train = partial(espnet_script, "lm-train")
tts_train = partial(espnet_script, "tts-train")
tts_decode = partial(espnet_script, "tts-decode")
average_checkpoints = partial(espnet_script, "average")
