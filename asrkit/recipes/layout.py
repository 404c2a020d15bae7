"""The names of what a recipe's stages make. They are ESPnet1's."""

import re
from dataclasses import dataclass
from pathlib import Path

from asrkit.recipes.variables import Variables


@dataclass(frozen=True)
class Layout:
    variables: Variables

    # Sets and features

    @property
    def recorded_set(self) -> str:
        return self.variables.train_set

    @property
    def original_set(self) -> str:
        """With any synthetic speech, and before speed perturbation."""
        return self.recorded_set + ("_tts" if self.variables.adds_synthetic_speech else "")

    @property
    def train_set(self) -> str:
        return self.original_set + ("_sp" if self.variables.speed_perturb else "")

    @property
    def recog_sets(self) -> list[str]:
        return self.variables.recog_set.split()

    @property
    def held_out_sets(self) -> str:
        return " ".join(sorted({self.variables.train_dev, *self.recog_sets}))

    @property
    def input_kind(self) -> str:
        if self.variables.pretrained or self.variables.on_the_fly:
            return "sound"
        return "deltatrue" if self.variables.do_delta else "deltafalse"

    def dump_of(self, name: str) -> str:
        return f"{self.variables.dumpdir}/{name}/{self.input_kind}"

    def json_of(self, name: str) -> str:
        return f"{self.dump_of(name)}/data{self.unit_suffix}.json"

    # Tokens

    @property
    def unit_suffix(self) -> str:
        units = self.variables.units
        return {"char": "", "word": "_word"}.get(units, f"_{units}{self.variables.nbpe}")

    @property
    def dict(self) -> str:
        stems = {"char": f"lang_1char/{self.train_set}", "word": f"lang_word/{self.train_set}"}
        return f"data/{stems.get(self.variables.units, self._pieces)}_units.txt"

    @property
    def unit_options(self) -> list[str]:
        options = ["--units", self.variables.units, "--nlsyms", self.variables.nlsyms]
        are_pieces = self.variables.units in ("bpe", "unigram")
        return [*options, "--bpemodel", f"data/{self._pieces}.model"] if are_pieces else options

    @property
    def _pieces(self) -> str:
        return f"lang_char/{self.train_set}{self.unit_suffix}"

    # The language model

    @property
    def lm_unit_options(self) -> list[str]:
        return ["--units", "word"] if self.variables.use_wordlm else self.unit_options

    @property
    def lm_flag(self) -> str:
        return "--word-rnnlm" if self.variables.use_wordlm else "--rnnlm"

    @property
    def lmtag(self) -> str:
        variables = self.variables
        words = f"_word{variables.lm_vocabsize}" if variables.use_wordlm else ""
        return variables.lmtag or Path(variables.lm_config).stem + words

    @property
    def lmexpname(self) -> str:
        suffix = "" if self.variables.use_wordlm else self.unit_suffix
        return f"train_rnnlm_{self.variables.backend}_{self.lmtag}{suffix}"

    @property
    def lmexpdir(self) -> str:
        return f"exp/{self.lmexpname}"

    def lm_text_dir(self) -> str:
        return "data/local/lm_train" + ("_word" if self.variables.use_wordlm else self.unit_suffix)

    def decoded_lm(self) -> str:
        variables, name = self.variables, self.variables.lang_model
        if variables.lm_n_average:
            name = average_name("rnnlm", variables.lm_n_average, variables.use_lm_valbest_average)
        return f"{self.lmexpdir}/{name}" if variables.use_lm else ""

    # The word n-gram model

    @property
    def estimated_ngram(self) -> str:
        order = self.variables.word_ngram_order
        return f"exp/word_ngram_{self.original_set}/{order}gram.arpa.gz" if order else ""

    @property
    def word_options(self) -> list[str]:
        variables = self.variables
        files = {"ngram": variables.word_ngram or self.estimated_ngram, "list": variables.word_list}
        return [f"--word-{name}={path}" for name, path in files.items() if path]

    @property
    def _word_tags(self) -> list[str]:
        variables = self.variables
        order, given = variables.word_ngram_order, (variables.word_ngram, variables.word_list)
        names = (re.sub(r"(\.(arpa|bin|binary|txt|gz|bz2|xz))+$", "", Path(p).name) for p in given)
        return [f"word{order}gram"] * bool(order) + list(filter(None, names))

    # The recogniser

    @property
    def tag(self) -> str:
        variables = self.variables
        parts = [Path(variables.train_config).stem, "delta" if variables.do_delta else ""]
        parts.append(Path(variables.preprocess_config).stem)
        return variables.tag or "_".join(filter(None, parts))

    @property
    def expname(self) -> str:
        variables = self.variables
        return variables.experiment_name or f"{self.train_set}_{variables.backend}_{self.tag}"

    @property
    def expdir(self) -> str:
        return f"exp/{self.expname}"

    def decoded_model_name(self) -> str:
        variables, part = self.variables, self.variables.recog_part
        if variables.n_average and not variables.recog_model:
            return average_name(part, variables.n_average, variables.use_valbest_average)
        return variables.recog_model or f"{part}.acc.best"

    def decode_dir_of(self, experiment: str, model: str, name: str) -> str:
        lm_name = self.lmtag if self.variables.use_lm else ""
        return self.decode_dir_with_lm(experiment, model, name, lm_name)

    def decode_dir_with_lm(self, experiment: str, model: str, name: str, lm_name: str) -> str:
        search = Path(self.variables.decode_config).stem
        lms = "_".join(filter(None, [lm_name, *self._word_tags])) or "nolm"
        return f"{experiment}/decode_{name}_{model}_{search}_{lms}"

    @property
    def decode_dirs(self) -> list[str]:
        model = self.decoded_model_name()
        return [self.decode_dir_of(self.expdir, model, name) for name in self.recog_sets]

    # A TTS recipe

    def tts_dir(self) -> str:
        variables = self.variables
        tag = variables.tag or Path(variables.tts_config).stem
        return f"exp/{self.train_set}_{variables.backend}_{tag}"

    def vocoder_dir(self) -> str:
        return f"{self.tts_dir()}_{Path(self.variables.vocoder_config).stem}"


def average_name(prefix: str, count: int, by_validation: bool) -> str:
    return f"{prefix}.{'val' if by_validation else 'last'}{count}.avg.best"
