"""Every subcommand, in the groups and the order of `asrkit --help`.

A command's module is imported only when it is called. `command.py` says what it must define.
"""

import importlib
import re
from collections.abc import Sequence

from asrkit.commands.command import Command
from asrkit.errors import UserError, did_you_mean

# Each command's folder under asrkit/commands, and its line of help.
GROUPS: dict[str, dict[str, tuple[str, str]]] = {
    "Start here": {
        "transcribe": ("inference", "turn audio files into text, subtitles or timed words"),
        "new": ("recipes", "write a recipe to train or fine-tune on your recordings"),
        "data import": ("data", "make a data directory from a spreadsheet, a manifest or a folder"),
        "asr-train": ("training", "train or fine-tune a recogniser, with any loss (asr_train.py)"),
        "evaluate": ("inference", "score a model on a data directory"),
        "score": ("inference", "compare hypotheses with references"),
        "label": ("inference", "transcribe a data directory, and keep what is confident"),
        "export": ("inference", "write a model for another runtime, such as sherpa-onnx"),
        "report": ("recipes", "write an HTML page about some experiments"),
        "adopt": ("recipes", "make an ESPnet1 recipe run where it stands, without Kaldi"),
    },
    "Data": {
        "download": ("data", "fetch and unpack a corpus"),
        "draft": ("inference", "choose the next minutes to transcribe, and write drafts of them"),
        "review": ("inference", "rank transcripts by how likely they are to be wrong"),
        "cut": ("inference", "cut a long recording by its plain text, into a data directory"),
        "speak": ("data", "make a data directory of synthetic speech from a text"),
        "data stats": ("data", "describe a data directory"),
        "data validate": ("data", "report every problem of a data directory"),
        "data fix": ("data", "keep what is consistent in a data directory, and a backup"),
        "data split": ("data", "divide a data directory by speaker into train, dev and test"),
        "data leaks": ("data", "check that no speech of dev or test is in another set"),
        "data subset": ("data", "take some of a data directory's utterances"),
        "data combine": ("data", "join data directories"),
        "data copy": ("data", "copy a data directory, under other ids or at another speed"),
        "data measure": ("data", "add durations, frame counts or speakers' statistics"),
        "data export": ("data", "write a data directory as Lhotse's manifests"),
    },
    "Features and tokens": {
        "fbank": ("data", "compute filterbanks for a data directory"),
        "cmvn": ("data", "compute global mean and variance statistics"),
        "dump": ("data", "normalise features and store them compressed"),
        "dict": ("data", "make the dictionary, and a sentencepiece model"),
        "tokenize": ("data", "turn transcripts into a language model's text"),
        "data2json": ("data", "gather features and tokens in data.json"),
    },
    "Training": {
        "suggest": ("recipes", "write configs that suit a training set"),
        "lm-train": ("training", "train a neural language model (lm_train.py)"),
        "ngram": ("training", "estimate an n-gram language model, as an ARPA file"),
        "average": ("training", "average snapshots (average_checkpoints.py)"),
        "pack": ("inference", "pack a checkpoint and all that it needs into one directory"),
    },
    "Decoding and results": {
        "decode": ("inference", "recognise a set in parallel jobs, and score it"),
        "asr-recog": ("inference", "recognise the utterances of a data.json (asr_recog.py)"),
        "align": ("inference", "align listed utterances with their recordings (asr_align.py)"),
        "results": ("recipes", "print the scores of decoded sets as a table"),
        "compare": ("recipes", "set experiments beside their control"),
    },
    "Speech synthesis": {
        "tts-train": ("training", "train a speech synthesiser (tts_train.py)"),
        "tts-decode": ("inference", "synthesise features, plots and WAV files (tts_decode.py)"),
        "vocoder-train": ("training", "train a UnivNet vocoder, from features to waveforms"),
        "vocode": ("inference", "rebuild a data directory's speech from its features"),
    },
    "Plumbing, which recipes call": {
        "gather": ("inference", "merge and score the results of asr-recog jobs (score_sclite.sh)"),
        "states": ("inference", "store a model's inner states as features, for the cycle's reward"),
        "keep": ("inference", "divide and label other speech that fine-tuning must keep"),
        "launch": ("recipes", "run a command through a launcher, and show its log"),
        "recipe": ("recipes", "run the parts of run.sh that are written in Python"),
    },
}
COMMANDS = {name: entry for group in GROUPS.values() for name, entry in group.items()}


def load_command(name: str) -> Command:
    if name not in COMMANDS:
        raise UserError("there is no such command", cure=did_you_mean(name, COMMANDS))
    folder, _ = COMMANDS[name]
    module = importlib.import_module(f"asrkit.commands.{folder}.{re.sub('[- ]', '_', name)}")
    return Command.of(name, module)


def check_arguments(name: str, arguments: Sequence[str]) -> None:
    """Refuse what this command would refuse of its options, and run nothing."""
    load_command(name).parse(arguments)
