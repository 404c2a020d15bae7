"""All that stands between an ESPnet1 recipe and asrkit: what it calls, and what it configures."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from asrkit.errors import UserError
from asrkit.features.preprocess import Preprocess
from asrkit.recipes.calls import Call
from asrkit.recipes.gaps import Gap, Kind, Survey

Check = Callable[[str, Sequence[str]], None]  # raises what a command would, given its arguments

PREPROCESSING = "preprocessing"
_REQUIRED = {
    "align": ["model", "data-json", "utt-text", "output"],
    "asr-recog": ["model", "recog-json", "result-label"],
    "asr-train": ["outdir", "dict", "train-json", "valid-json"],
    "average": ["snapshots", "out"],
    "lm-train": ["outdir", "dict", "train-label", "valid-label"],
}
_CONFIG_FLAGS = ("config", "config2", "config3", "preprocess-conf")


class Review:
    def __init__(self, recipe: Path, check: Check) -> None:
        if not (recipe / "run.sh").is_file():
            raise UserError("has no run.sh", where=recipe, cure="Give a recipe, as egs/an4/asr1.")
        self._recipe, self._check = recipe.resolve(), check
        self._survey = Survey(self._recipe)

    def gaps(self) -> list[Gap]:
        gaps, used = list(self._survey.gaps), set()
        for call, where in self._survey.calls:
            if call.program in _REQUIRED:
                gaps += self._refused_flags(call, where)
            for config, use in self._configs_of(call):
                used.add(config.resolve())
                name = os.path.relpath(config, self._recipe)
                if not config.exists():
                    gaps.append(Gap(Kind.ABSENT, name, where))
                elif cause := self.refusal(config, use):
                    gaps.append(Gap(Kind.REFUSED, cause, name))
        for config, use in self.configs():
            if config not in used and (cause := self.refusal(config, use)):
                gaps.append(Gap(Kind.OTHER_CONFIG, cause, os.path.relpath(config, self._recipe)))
        return list(dict.fromkeys(gaps))

    def configs(self) -> Iterator[tuple[Path, str]]:
        """Each YAML file under conf/ that is no link, with the command that its name suggests."""
        for path in sorted((self._recipe / "conf").glob("**/*.y*ml")):
            words = re.split(r"[-_.]", path.name)
            if path.is_symlink():
                continue
            if re.search(rb"(?m)^process:", path.read_bytes()):
                yield path, PREPROCESSING
            elif "decode" in words:
                yield path, "asr-recog"
            elif "lm" in words and words[0] != "train":
                yield path, "lm-train"
            elif "train" in words:
                yield path, "asr-train"

    def refusal(self, config: Path, use: str) -> str | None:
        if use == PREPROCESSING:
            return self._cause(lambda: Preprocess.read(config))
        if use == "fbank":
            return self._cause(lambda: self._check(use, [f"--config={config}", "in", "out"]))
        return self._cause(lambda: self._check(use, [*_placeholders(use), f"--config={config}"]))

    def _configs_of(self, call: Call) -> Iterator[tuple[Path, str]]:
        flags = call.flags()
        if call.program.startswith("make_fbank"):
            named = flags.get("fbank-config", flags.get("fbank_config", "conf/fbank.conf"))
            if named:
                yield self._recipe / named, "fbank"
        for flag in _CONFIG_FLAGS if call.program in _REQUIRED else ():
            if named := flags.get(flag):
                use = PREPROCESSING if flag == "preprocess-conf" else call.program
                yield self._recipe / named, use

    def _refused_flags(self, call: Call, where: str) -> Iterator[Gap]:
        """Each is tried with those before it that passed, since one may decide about another.

        Numbers are not judged: a script often changes them, or makes the call only for some.
        """
        passed = _placeholders(call.program)
        for flag, value in call.flags().items():
            if flag in _CONFIG_FLAGS:
                continue
            tried = [*passed, f"--{flag}", *([value] if value else [])]
            if (cause := self._cause(partial(self._check, call.program, tried))) is None:
                passed = tried
            elif cause.startswith(f"'{flag}'"):
                yield Gap(Kind.LACKING, f"{call.program}: {cause}", where)
            elif value and not value.isdigit():
                yield Gap(Kind.REFUSED, f"{call.program} --{flag}: {cause}", where)

    def _cause(self, attempt: Callable[[], object]) -> str | None:
        try:
            with _working_in(self._recipe):
                attempt()
        except UserError as error:
            place = rf"^({re.escape(str(self._recipe))}[^:]*(:\d+)?|--[\w-]+): "
            return re.sub(rf"{place}|\. (See|Choose) .*", "", str(error))
        except OSError as error:
            return error.strerror
        return None


def listing(gaps: Sequence[Gap]) -> str:
    sections = []
    for kind in Kind:
        if lines := [f"  {gap.where}: {gap.what}\n" for gap in gaps if gap.kind is kind]:
            sections.append(f"{kind.value}:\n{''.join(lines)}")
    if not any(gap.kind in (Kind.LACKING, Kind.REFUSED) for gap in gaps):
        sections.insert(0, "asrkit has all of Kaldi's and ESPnet1's that this recipe uses.\n")
    return "\n".join(sections)


def _placeholders(command: str) -> list[str]:
    return [f"--{flag}=given" for flag in _REQUIRED[command]]


@contextmanager
def _working_in(directory: Path) -> Iterator[None]:
    """A config names its files from the recipe's directory."""
    before = Path.cwd()
    os.chdir(directory)
    try:
        yield
    finally:
        os.chdir(before)
