"""The options that each stage of a recipe ran with, which a later start must not contradict."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from asrkit.provenance.digests import differ
from asrkit.provenance.ledger import Ledger, refuse, shown, start_from
from asrkit.recipes.own_data import IMPORT_OPTIONS, SPLITS
from asrkit.recipes.recipe import DECODING, Recipe
from asrkit.recipes.study import Study
from asrkit.stored.made_from import Record, Source, read_record, write_record

_OF_A_CORPUS = ("normalize", "train_parts", "datadir")
_OF_OWN_DATA = (
    *("data", "dev_data", "test_data", "corrections", "split_by"),
    *(*SPLITS.values(), *IMPORT_OPTIONS),
)
_OF_VOICES = ("commands", "spoken_copies", "voices", "speak_config")
_OF_LABELS = ("labeller", "label_share")
_OF_UNPAIRED_DATA = ("unlabeled", "unpaired_speech", "unpaired_text")
_IMPORTED = ("data", "dev_data", "test_data", "corrections", "text", "unlabeled", "keep")
_PATHS = (
    *(*_IMPORTED, *_OF_UNPAIRED_DATA, "datadir", "labeller", "lm_text", "nlsyms"),
    *("commands", "new_words", "speak_config", "pretrained"),
)
_WITHOUT_DIGEST = ("datadir", "labeller", "pretrained")  # a folder of whole corpora, and models
_IN_NO_COMMANDS_RECORD = ("unlabeled", "speak_config")


@dataclass(frozen=True)
class Asked:
    """run.sh's variables as they were once its options had been parsed."""

    recipe: Recipe
    values: Mapping[str, str]
    given: frozenset[str]  # by a flag or in --config, and so not by run.sh's own default

    @classmethod
    def of(cls, recipe: Recipe) -> "Asked":
        names = (name for name in recipe.variables if name.startswith("asked_"))
        values = {name.removeprefix("asked_"): recipe[name] for name in names}
        given = set(_variables_set_by(recipe.variables.get("recipe_words", [])))
        if "dev_data" in values and "text" in values:  # the template has two names for it
            values["text"] = values["text"] or values["lm_text"]
            given |= {"text"} if "lm_text" in given else set()
            del values["lm_text"]
        return cls(recipe, values, frozenset(given))

    def path_of(self, name: str) -> Path | None:
        if not (name in _PATHS and self.values[name]):
            return None
        find = "from_caller" if name in _IMPORTED else "as_called"
        return Path(os.path.abspath(self.recipe.ask(find, self.values[name])))


def _variables_set_by(words: Sequence[str]) -> Iterator[str]:
    for flag, value in zip(words[::2], words[1::2], strict=False):
        yield flag.removeprefix("--").replace("-", "_")
        if flag == "--config" and os.path.isfile(value):
            script = os.fsdecode(Path(value).read_bytes())
            yield from re.findall(r"(\w+)=", re.sub("#.*", "", script))


@dataclass(frozen=True)
class _Product:
    """Something that a stage makes, and the variables that decide it but are not in its name."""

    stage: int
    directory: Path
    variables: Sequence[str]
    variant: str = ""  # where a directory holds several

    @property
    def anchor(self) -> Path:
        """No file, but what the record is named after."""
        return (self.directory / f"stage{self.stage}{self.variant}").absolute()


def record_options(recipe: Recipe, stage: int) -> None:
    """Record the options that a stage has run with, beside each thing that it has made."""
    asked, ledger = Asked.of(recipe), Ledger()
    for product in _later_products(recipe) if stage else [_data_directories(asked)]:
        if product.stage != stage or not product.directory.is_dir():
            continue
        values = {name: asked.values[name] for name in product.variables if name in asked.values}
        paths = {name: path for name in values if (path := asked.path_of(name))}
        sources = ledger.with_digests(_source(name, path) for name, path in paths.items())
        settings = {"values": values, "given": sorted(asked.given & values.keys())}
        write_record(product.anchor, Record("recipe", stage, sources, settings))


def require_same_options(recipe: Recipe, ledger: Ledger) -> None:
    """Refuse an option that contradicts what a stage before the first to run was given.

    A flag may be left out. One that is given, or a default that was edited, must agree.
    """
    asked = Asked.of(recipe)
    later = _later_products(recipe, with_lms=recipe.number("stop_stage") >= DECODING)
    for product in (_data_directories(asked), *later):
        if product.stage >= recipe.number("stage") or not (record := read_record(product.anchor)):
            continue
        sources = {source.role: source for source in record.sources}
        for name, then in record.settings["values"].items():
            is_left_out = name in record.settings["given"] and name not in asked.given
            if is_left_out or name not in asked.values:
                continue
            source, now = sources.get(name), asked.values[name]
            if not _is_same(name, then, source, asked, ledger):
                if now == then and source:  # the same words, from another directory
                    then, now = str(source.path), str(asked.path_of(name))
                refuse(contradiction(product.stage, name, then, now), start_from(product.stage))
            elif source and _is_edited(source, ledger):
                cause = f"{shown(source.path)} has changed since stage {product.stage} read it"
                refuse(cause, start_from(product.stage))


def contradiction(stage: int, name: str, then: object, now: object) -> str:
    flag = "--" + name.replace("_", "-")
    was = f"with {flag} '{then}'" if then != "" else f"without {flag}"
    return f"stage {stage} ran {was}, so {flag} '{now}' would have no effect"


def _data_directories(asked: Asked) -> _Product:
    names, values = [*_OF_A_CORPUS], asked.values
    if "dev_data" in values:
        names += _OF_OWN_DATA
        names += () if values.get("data") else _OF_VOICES
        if not (Path("data/all/text").exists() or values["unlabeled"]):
            names += _OF_LABELS
        if re.search("lower|upper|numbers", values.get("normalize", "")):
            names.append("language")
    train_set = asked.recipe.get("recorded_set", asked.recipe["train_set"])
    return _Product(0, Path("data", train_set), names)


def _later_products(recipe: Recipe, with_lms: bool = True) -> Iterator[_Product]:
    dump, suffix = Path(recipe.ask("dump_of", recipe["train_set"])), recipe["unit_suffix"]
    if recipe["original_set"] != recipe["recorded_set"]:
        spoken = (*_OF_VOICES, "new_words", "spoken_transcripts")
        yield _Product(1, Path("data", recipe["original_set"]), spoken)
    if recipe["keep"]:
        yield _Product(1, Path("data/kept"), ("keep", "pretrained", "language"))
    if recipe["input_kind"] == "sound":
        yield _Product(2, dump, ["nlsyms", "speed_perturb"], suffix)
    else:
        yield _Product(1, dump, ["speed_perturb"])
        yield _Product(2, dump, ["nlsyms"], suffix)
    if recipe.is_on("use_lm") and with_lms:
        words = ["lm_vocabsize"] if recipe.is_on("use_wordlm") else []
        yield _Product(3, Path(recipe["lmexpdir"]), ["text", "lm_text", *words])
    if recipe["estimated_ngram"] and with_lms:
        folder, order = Path(recipe["estimated_ngram"]).parent, recipe["word_ngram_order"]
        yield _Product(3, folder, ["text", "lm_text"], f"_{order}gram")
    if (study := Study(recipe)).speech:
        extra = Path(recipe.ask("dump_of", study.speech_set))
        yield _Product(6, extra, (*_OF_UNPAIRED_DATA, *_OF_LABELS), suffix)


def _source(name: str, path: Path) -> Source:
    if name in _WITHOUT_DIGEST:
        return Source(name, path)
    if path.is_dir():
        return Source(name, path, "corpus")
    return Source(name, path, "config" if name.endswith("_config") else "file")


def _is_edited(source: Source, ledger: Ledger) -> bool:
    """The commands' own records cover all else, and all that is in the recipe's data/."""
    if source.role not in _IN_NO_COMMANDS_RECORD or source.path.parent == Path.cwd() / "data":
        return False
    return differ(source.digest, ledger.digest(source))


def _is_same(name: str, then: str, source: Source | None, asked: Asked, ledger: Ledger) -> bool:
    now, path = asked.values[name], asked.path_of(name)
    if not (source and path):
        return then.replace(",", " ").split() == now.replace(",", " ").split()
    if not path.exists():  # it has been deleted since, or is a name on the hub
        return now == then or path == source.path
    if source.path.exists():
        # A copied recipe reads its own copy, though it is given the first one's by name.
        return path.samefile(source.path) or (now == then and os.path.isabs(now))
    return not differ(source.digest, ledger.digest(_source(name, path)))  # it has been moved
