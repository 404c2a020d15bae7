"""The `asrkit` command, and ESPnet1's names for its subcommands.

A subcommand is a module of this package. Its docstring is its help, `OPTIONS` lists its option
classes, `OUTPUTS` says which options name what it writes, and `run(settings)` does the work.
`INPUTS` may say what it reads, and `TO_SAVE_MEMORY` which of its flags help when memory runs out.
It is imported only when it is called.
"""

import importlib
import io
import logging
import os
import re
import sys
from collections.abc import Sequence
from functools import partial
from types import ModuleType

import asrkit
from asrkit.app.steps import tracked
from asrkit.config import Settings
from asrkit.config.help import as_text
from asrkit.config.settings import CommonOptions
from asrkit.errors import OutOfMemory, UserError, did_you_mean, is_out_of_memory
from asrkit.machine.runtime import lasting_objects, load_numpy_with_one_thread
from asrkit.provenance.guard import UNGUARDED
from asrkit.recipes.stages import utils_directory

COMMANDS = {
    "new": "write a recipe for your own recordings",
    "adopt": "make an ESPnet1 recipe run where it stands, without Kaldi",
    "transcribe": "turn audio files into text, subtitles or timed words",
    "cut": "cut a long recording by its plain text, into a data directory",
    "label": "transcribe a data directory with any model, and keep what is confident",
    "speak": "make a data directory of synthetic speech from a text",
    "evaluate": "score any finished model on a data directory",
    "report": "write an HTML page about some experiments",
    "pack": "pack a model into one directory, to ship",
    "export": "write a CTC model as ONNX, or a Whisper for transformers",
    "download": "fetch and unpack a corpus",
    "data import": "make a data directory from a spreadsheet, a manifest or a folder",
    "data export": "write a data directory as Lhotse's manifests",
    "data validate": "report every problem of a data directory",
    "data fix": "keep what is consistent in a data directory, and a backup",
    "data subset": "take some of its utterances",
    "data split": "divide it by speaker",
    "data leaks": "check that no speech of dev or test is in another set",
    "data combine": "join data directories",
    "data copy": "copy one, under other ids or at another speed",
    "data measure": "add durations, frame counts or speakers' statistics to one",
    "data stats": "describe a data directory",
    "suggest": "write configs that suit a training set",
    "fbank": "compute filterbanks for a data directory",
    "cmvn": "compute global mean and variance statistics",
    "dump": "normalise features and store them compressed",
    "dict": "make the dictionary, and a sentencepiece model",
    "tokenize": "turn transcripts into a language model's text",
    "data2json": "gather features and tokens in data.json",
    "ngram": "estimate an n-gram language model, as an ARPA file",
    "lm-train": "train a language model (lm_train.py)",
    "asr-train": "train a recogniser (asr_train.py)",
    "average": "average snapshots (average_checkpoints.py)",
    "asr-recog": "recognise the utterances of a data.json (asr_recog.py)",
    "decode": "recognise a set in parallel jobs, and score it",
    "gather": "merge and score the results of asr-recog jobs (score_sclite.sh)",
    "align": "forced alignment of listed utterances with their recordings (asr_align.py)",
    "score": "compare hypotheses with references",
    "results": "print the scores of decoded sets as a table",
    "compare": "set experiments beside their control",
    "tts-train": "train a speech synthesiser (tts_train.py)",
    "tts-decode": "synthesise features, plots and WAV files (tts_decode.py)",
    "vocoder-train": "train a UnivNet vocoder, from features to waveforms",
    "vocode": "rebuild a data directory's speech from its features, with a vocoder",
    "states": "store a model's inner states as features, for the cycle's reward",
    "launch": "run a command through a launcher, and show its log",
    "recipe": "work out names and paths for the stages of run.sh",
}
_HELP = {"-h", "--help"}


def command_module(name: str) -> ModuleType:
    return importlib.import_module(f"asrkit.bin.{re.sub('[- ]', '_', name)}")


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
    classes, known = _option_classes(command, arguments)
    if _HELP & set(own_words):
        print(as_text(f"asrkit {name}", command.__doc__ or "", known))
        return 0
    settings = Settings.from_command_line(arguments, known)
    _start_logging(settings.get(CommonOptions).verbose)
    _check(command, settings, classes, known)  # so that every mistake shows before any work
    outputs, inputs = getattr(command, "OUTPUTS", {}), getattr(command, "INPUTS", {})
    try:
        with tracked(name, settings, classes, outputs, inputs):
            status: int | None = command.run(settings)
    except (MemoryError, OutOfMemory, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        cause = str(error) if isinstance(error, OutOfMemory) else "there is not enough memory"
        cure = getattr(command, "TO_SAVE_MEMORY", "Give it less at once, or a larger machine.")
        raise UserError(cause, cure=cure) from None
    return status


def check_arguments(name: str, arguments: Sequence[str]) -> None:
    """Refuse what this command would refuse of its options, and run nothing."""
    command = command_module(name)
    classes, known = _option_classes(command, arguments)
    _check(command, Settings.from_command_line(arguments, known), classes, known)


def _option_classes(command: ModuleType, arguments: Sequence[str]) -> tuple[list[type], list[type]]:
    """Those that these arguments choose, and all whose options may be given."""
    classes = [*command.OPTIONS, CommonOptions]
    if hasattr(command, "plugin_options"):
        classes += command.plugin_options(Settings.from_command_line(arguments, classes))
    known = list(classes)
    if hasattr(command, "unchosen_options"):
        known += command.unchosen_options(Settings.from_command_line(arguments, classes))
    return classes, known


def _check(command: ModuleType, settings: Settings, classes: list[type], known: list[type]) -> None:
    settings.refuse_unknown(known, inert=getattr(command, "INERT", ()))
    for options in classes:
        settings.get(options)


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
