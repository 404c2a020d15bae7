"""Every subcommand, and the options that it takes.

A subcommand is a module of `asrkit.commands`. Its docstring is its help, `OPTIONS` lists its option
classes, `OUTPUTS` says which options name what it writes, and `run(settings)` does the work.
`INPUTS` may say what it reads, `step` what it records, and `TO_SAVE_MEMORY` which of its flags
help when memory runs out. It is imported only when it is called.
"""

import importlib
import re
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from asrkit.config import Settings
from asrkit.config.settings import CommonOptions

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


def command_module(name: str) -> ModuleType:
    (path,) = Path(__file__).parent.glob(f"*/{re.sub('[- ]', '_', name)}.py")
    return importlib.import_module(f"{__package__}.{path.parent.name}.{path.stem}")


def check_arguments(name: str, arguments: Sequence[str]) -> None:
    """Refuse what this command would refuse of its options, and run nothing."""
    command = command_module(name)
    classes, known = option_classes(command, arguments)
    check_options(command, Settings.from_command_line(arguments, known), classes, known)


def option_classes(command: ModuleType, arguments: Sequence[str]) -> tuple[list[type], list[type]]:
    """Those that these arguments choose, and all whose options may be given."""
    classes = [*command.OPTIONS, CommonOptions]
    if hasattr(command, "plugin_options"):
        classes += command.plugin_options(Settings.from_command_line(arguments, classes))
    known = list(classes)
    if hasattr(command, "unchosen_options"):
        known += command.unchosen_options(Settings.from_command_line(arguments, classes))
    return classes, known


def check_options(
    command: ModuleType, settings: Settings, classes: list[type], known: list[type]
) -> None:
    settings.refuse_unknown(known, inert=getattr(command, "INERT", ()))
    for options in classes:
        settings.get(options)
