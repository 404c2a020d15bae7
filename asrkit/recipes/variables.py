"""The variables of run.sh that names follow from. utils/asr_defaults.sh explains each."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from asrkit.config import sources
from asrkit.config.paths import locate, locate_class
from asrkit.errors import UserError

_UNITS = ("char", "word", "bpe", "unigram")
_PATHS = (
    *(f"{name}_config" for name in ("fbank", "preprocess", "train", "decode", "lm")),
    *(f"{name}_config" for name in ("continue", "oracle", "cycle", "tts", "reward", "vocoder")),
    *("pretrained", "labeller", "nlsyms", "lm_text", "resume", "lm_resume", "xvector_scp"),
    *("word_ngram", "word_list", "unlabeled", "oracle", "unpaired_speech", "unpaired_text"),
    *("commands", "new_words", "reward_lexicon", "reward_states"),
)


@dataclass(frozen=True)
class Variables:
    train_set: str
    train_dev: str
    recog_set: str
    dumpdir: str
    backend: str
    tag: str
    resume: str
    epochs: str

    fbank_config: str
    speed_perturb: str
    do_delta: bool
    on_the_fly: bool
    preprocess_config: str
    train_config: str
    decode_config: str
    pretrained: str
    model_module: str

    units: str
    bpemode: str
    nbpe: str
    nlsyms: str

    commands: str
    new_words: str
    spoken_transcripts: int

    use_lm: bool
    lm_config: str
    lm_text: str
    lmtag: str
    lm_resume: str
    lang_model: str
    lm_n_average: int
    use_lm_valbest_average: bool
    use_wordlm: bool
    lm_vocabsize: str
    word_ngram_order: int
    word_ngram: str
    word_list: str

    n_average: int
    use_valbest_average: bool
    recog_model: str
    recog_part: str

    unlabeled: str
    teacher_method: str
    other_methods: str
    labeller: str
    label_with_lm: bool
    continue_config: str
    oracle: str
    oracle_config: str
    study_n_average: int
    study_scores_last: bool

    unpaired_speech: str
    unpaired_text: str
    modes: str
    cycle_config: str
    tts_config: str
    xvector_scp: str
    reward_lexicon: str
    reward_states: str
    reward_config: str
    vocoder_config: str

    # A recipe may set these, to name its experiments in its own way.
    experiment_name: str = ""
    study_prefix: str | None = None
    study_suffix: str = ""

    def __post_init__(self) -> None:
        if self.unlabeled and self.has_unpaired_data:
            cause = "--unlabeled and --unpaired-* start different studies"
            raise UserError(cause, cure="Run one after the other.")
        if self.units not in _UNITS:
            raise UserError(f"--units takes char, word, bpe or unigram, not '{self.units}'")
        has_cycle = self.has_unpaired_data or "cycle" in self.other_methods.split()
        if self.use_wordlm and (self.label_with_lm or has_cycle):
            cause = f"--label-with-lm and --unpaired-* need an LM over {self.units} units"
            raise UserError(cause, cure="Give --use-wordlm false.")
        if self.pretrained and self.model_module:
            raise UserError("--pretrained and --model-module each choose the model")

    @classmethod
    def settle(cls, given: Mapping[str, str]) -> "Variables":
        """Read the shell's values, find the paths, and apply what one value implies for another."""
        values = {
            f.name: _read(f.name, f.type, given[f.name]) for f in fields(cls) if f.name in given
        }
        if unset := [
            name for name in ("train_set", "train_dev", "recog_set") if name not in values
        ]:
            raise UserError(f"run.sh must set {unset[0]} before it calls the shared stages")
        values |= {name: locate(values[name]) for name in _PATHS}
        values["units"] = values["bpemode"] or values["units"]
        if values["units"] == "word":  # its tokens are words already
            values["use_wordlm"] = False
        if values["word_ngram"]:  # the user's own wins over a recipe's default
            values["word_ngram_order"] = 0
        if values["resume"] == "auto":
            values["lm_resume"] = values["lm_resume"] or "auto"
        if values["pretrained"]:
            values |= {"preprocess_config": "", "on_the_fly": False}
        variables = cls(**values)
        return replace(variables, model_module=variables._users_model())

    @property
    def has_unpaired_data(self) -> bool:
        return bool(self.unpaired_speech or self.unpaired_text)

    @property
    def adds_synthetic_speech(self) -> bool:
        return bool(self.commands or self.new_words or self.spoken_transcripts)

    def _users_model(self) -> str:
        """A class in the recipe's own training config is one that its user has named."""
        name, config = self.model_module, None
        if not (name or self.pretrained):
            name, config = configured(self.train_config, "model_module"), Path(self.train_config)
            if ":" not in name or name.startswith("espnet."):  # asrkit's own, by either name
                return ""
        file, colon, class_name = locate_class(name, config).rpartition(":")
        return (os.path.abspath(file) if file.endswith(".py") else file) + colon + class_name


def configured(config: str, *names: str) -> str:
    """An option's value in a config file, if the file is there and has it."""
    given = sources.from_file(Path(config)) if Path(config).is_file() else []
    return next((item.words[0] for item in given if item.name in names and item.words), "")


def _read(name: str, kind: Any, value: str) -> Any:
    flag = "--" + name.replace("_", "-")
    if kind is bool:
        if value not in ("true", "false"):
            raise UserError(f"{flag} takes true or false, not '{value}'")
        return value == "true"
    if kind is int:
        if not value.isdecimal():
            raise UserError(f"{flag} takes a whole number, not '{value}'")
        return int(value)
    return value
