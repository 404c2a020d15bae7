"""The options that each stage of a recipe ran with, which a later start must not contradict."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from asrkit.config.paths import locate
from asrkit.provenance.digests import differ
from asrkit.provenance.ledger import Ledger, refuse, shown, start_from
from asrkit.recipes.layout import Layout
from asrkit.recipes.stages import utils_directory
from asrkit.stored.made_from import Record, Source, read_record, write_record

_OF_A_CORPUS = ("normalize", "train_parts", "datadir")
_OF_THE_TEMPLATE = ("data", "dev_data", "test_data", "skip_bad")
_OF_COLUMNS = ("audio_column", "text_column", "speaker_column")
_OF_VOICES = ("commands", "spoken_copies", "voices", "speak_config")
_OF_LABELS = ("labeller", "label_share")
_OF_UNPAIRED_DATA = ("unlabeled", "unpaired_speech", "unpaired_text")
_IMPORTED = ("data", "dev_data", "test_data", "text", "unlabeled")
_PATHS = (
    *(*_IMPORTED, *_OF_UNPAIRED_DATA, "datadir", "labeller", "lm_text", "nlsyms"),
    *("commands", "new_words", "speak_config"),
)
_WITHOUT_DIGEST = ("datadir", "labeller")  # a folder of whole corpora, and a model
_IN_NO_COMMANDS_RECORD = ("unlabeled", "speak_config")


@dataclass(frozen=True)
class Asked:
    """run.sh's variables as they were once its options had been parsed."""

    values: Mapping[str, str]
    given: frozenset[str]  # by a flag or in --config, and so not by run.sh's own default

    @classmethod
    def read(cls, words: Mapping[str, str]) -> "Asked":
        """From the `asked:NAME` and the `given:NAME` of utils/recipe.sh."""
        values = {k.removeprefix("asked:"): v for k, v in words.items() if k.startswith("asked:")}
        given = {k.removeprefix("given:") for k in words if k.startswith("given:")}
        if "dev_data" in values and "text" in values:  # the template has two names for it
            values["text"] = values["text"] or values["lm_text"]
            given |= {"text"} if "lm_text" in given else set()
            del values["lm_text"]
        return cls(values, frozenset(given))

    def path_of(self, name: str) -> Path | None:
        value = self.values[name] if name in _PATHS else ""
        return (
            Path(os.path.abspath(locate(value, is_imported=name in _IMPORTED))) if value else None
        )


@dataclass(frozen=True)
class Product:
    """Something that a stage makes, and the variables that decide it but are not in its name."""

    stage: int
    directory: Path
    variables: Sequence[str]
    variant: str = ""  # where a directory holds several

    @property
    def anchor(self) -> Path:
        """No file, but what the record is named after."""
        return (self.directory / f"stage{self.stage}{self.variant}").absolute()


def data_directories(train_set: str, asked: Asked) -> Product:
    names, values = [*_OF_A_CORPUS], asked.values
    if "dev_data" in values:
        script = (utils_directory() / "own_data.sh").read_text(encoding="utf-8")
        own = set(re.findall(r"(?m)^(\w+)=", script)) - {"allow_commands", "language"}
        names += [*_OF_THE_TEMPLATE, *_OF_COLUMNS, *sorted(own)]
        names += () if values.get("data") else _OF_VOICES
        if not (Path("data/all/text").exists() or values["unlabeled"]):
            names += _OF_LABELS
        if re.search("lower|upper|numbers", values.get("normalize", "")):
            names.append("language")
    return Product(0, Path("data", train_set), names)


def later_products(layout: Layout, with_lms: bool = True) -> Iterator[Product]:
    variables, dump = layout.variables, Path(layout.dump_of(layout.train_set))
    if variables.adds_synthetic_speech:
        spoken = (*_OF_VOICES, "new_words", "spoken_transcripts")
        yield Product(1, Path("data", layout.original_set), spoken)
    is_dumped = layout.input_kind != "sound"
    if is_dumped:
        yield Product(1, dump, ["speed_perturb"])
    yield Product(
        2, dump, ["nlsyms", *([] if is_dumped else ["speed_perturb"])], layout.unit_suffix
    )
    if variables.use_lm and with_lms:
        words = ["lm_vocabsize"] if variables.use_wordlm else []
        yield Product(3, Path(layout.lmexpdir), ["text", "lm_text", *words])
    if layout.estimated_ngram and with_lms:
        ngram = Path(layout.estimated_ngram)
        yield Product(3, ngram.parent, ["text", "lm_text"], f"_{variables.word_ngram_order}gram")
    if variables.unlabeled or variables.unpaired_speech:
        extra = Path(layout.dump_of("unlabeled" if variables.unlabeled else "unpaired"))
        yield Product(6, extra, (*_OF_UNPAIRED_DATA, *_OF_LABELS), layout.unit_suffix)


def record_options(products: Iterable[Product], asked: Asked) -> None:
    ledger = Ledger()
    for product in (each for each in products if each.directory.is_dir()):
        values = {name: asked.values[name] for name in product.variables if name in asked.values}
        paths = {name: path for name in values if (path := asked.path_of(name))}
        sources = ledger.with_digests(_source(name, path) for name, path in paths.items())
        settings = {"values": values, "given": sorted(asked.given & values.keys())}
        write_record(product.anchor, Record("recipe", product.stage, sources, settings))


def require_same_options(products: Iterable[Product], asked: Asked, ledger: Ledger) -> None:
    """A flag may be left out. One that is given, or a default that was edited, must agree."""
    for product in products:
        if not (record := read_record(product.anchor)):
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
