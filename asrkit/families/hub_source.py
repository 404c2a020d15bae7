"""The files of a model of transformers or ESPnet2, in a folder or on the hub as `NAME[@REVISION]`.

Only settings, a tokeniser and one form of the weights are fetched, and never code. The hub's list
of files tells one that the model lacks from one that the network did not deliver. transformers,
which takes both for the first, then sees only a folder.
"""

import fnmatch
import glob
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from asrkit.errors import UserError, import_extra, some
from asrkit.files import digest_of, read_json, read_text
from asrkit.stored.model_json import ESPNET2_FILES

_FORMATS, _INDEX = ("model.safetensors", "pytorch_model.bin"), ".index.json"
_WEIGHTS = [name + suffix for name in _FORMATS for suffix in ("", _INDEX)]
_EXTRACTOR = ("preprocessor_config.json", "processor_config.json")
_VOCABULARY = ("vocab.json", "tokenizer.json")
_TOKENIZER = (*_VOCABULARY, "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
_SETTINGS = ("generation_config.json", *_EXTRACTOR, *_TOKENIZER)
ESPNET2 = "espnet2"
_ESPNET2_BEST = ("valid.acc.ave*", "valid.*.ave*", "valid.acc.best.pth", "valid.*.best.pth")


class NotFetched(UserError):
    """The hub did not deliver a model's files."""

    is_lacking = False  # the hub answered, or else is not to be asked


class ModelSource:
    """A model's `folder` and `config`. Its other files are fetched when they are asked for."""

    def __init__(self, name: str) -> None:
        self.name, self.folder, self._repository = name, Path(name), ""
        self._config_file, self._espnet2_weights = "config.json", list[str]()
        if self.folder.is_file():
            self.folder, self._espnet2_weights = self.folder.parent, [self.folder.name]
        elif not self.folder.is_dir():
            self._find_on_hub()
        is_espnet2 = self._espnet2_weights or not self._at_hand(["config.json"])
        if is_espnet2 and self._at_hand(ESPNET2_FILES):
            self.config: Any = self._espnet2_config() | {"model_type": ESPNET2}
        else:
            self.config = read_json(self.folder / "config.json")
        if not isinstance(self.config, dict):
            raise UserError("this is not a model's config", where=self.folder / "config.json")

    def _find_on_hub(self) -> None:
        repository, _, revision = self.name.partition("@")
        errors = []
        for file in ("config.json", *ESPNET2_FILES):
            try:
                with self._asking_for(file) as hub:
                    path = hub.hf_hub_download(repository, file, revision=revision or None)
            except NotFetched as error:
                errors.append(error)
                if error.is_lacking:
                    continue
                break
            # The folder is named after the commit, which all later files then come from.
            self._repository, self.folder = repository, Path(path).parent
            return
        raise errors[0]

    def _espnet2_config(self) -> dict[str, Any]:
        """A packed model's meta.yaml names its files. In an experiment they lie together."""
        self._config_file = "config.yaml"
        if not self._espnet2_weights and self._at_hand(["meta.yaml"]):
            match _read_yaml(self.folder / "meta.yaml"):
                case {
                    "files": {"asr_model_file": str(weights)},
                    "yaml_files": {"asr_train_config": str(config)},
                } if _is_within(weights) and _is_within(config):
                    self._espnet2_weights, self._config_file = [weights], config
                case _:
                    raise UserError("its meta.yaml names no recogniser in it", where=self.name)
        if not self._fetch([self._config_file]):
            raise self._lack(f"it has no {self._config_file}")
        if not self._espnet2_weights:
            names = sorted({path.name for path in self.folder.glob("*.pth")} | self._on_hub)
            names = [n for n in names if n.endswith(".pth") and n != "checkpoint.pth"]
            best = (n for pattern in _ESPNET2_BEST for n in fnmatch.filter(names, pattern))
            self._espnet2_weights = [*islice(best, 1)] or names
        return _read_yaml(self.folder / self._config_file)

    def subword_model(self) -> Path | None:
        """Find ESPnet2's bpemodel, whose path starts at its recipe, two levels further up."""
        named = str(self.config.get("bpemodel"))
        if _is_within(named) and self._fetch([named]):
            return self.folder / named
        places = [self.folder / Path(named).name, self.folder / "bpe.model"]
        places += [] if self._repository else [self.folder / "../.." / named, Path(named)]
        return next((path for path in places if path.suffix == ".model" and path.is_file()), None)

    def has_tokenizer(self) -> bool:
        return any(name in _VOCABULARY for name in self._fetch(_TOKENIZER))

    def json(self, file: str) -> Any:
        """Return a JSON file's content, or None if the model has no such file."""
        return read_json(self.folder / file) if self._fetch([file]) else None

    def weights(self) -> list[Path]:
        """Return the weights' files: any form at hand, or else safetensors before pickles."""
        if self.config.get("model_type") == ESPNET2:
            if len(files := self._espnet2_weights) != 1 or not self._fetch(files):
                cause = f"its weights are not found among '{some(files)}'"
                raise UserError(cause, where=self.name, cure="Name the .pth file itself.")
            return [self.folder / files[0]]
        forms = self._at_hand(_WEIGHTS) or [name for name in _WEIGHTS if name in self._on_hub]
        if not forms:
            raise self._lack(f"it has no {' or '.join(_FORMATS)}")
        files = self._fetch(forms[:1])
        if forms[0].endswith(_INDEX):
            files = _shards_in(self.folder / forms[0])
            if self._fetch(files) != files:
                raise self._lack(f"a file in its {forms[0]} is missing")
        return [self.folder / file for file in files]

    def adapter(self, language: str) -> Path:
        """Return the file of one language's adapter, as MMS has them."""
        files = [f"adapter.{language}.{suffix}" for suffix in ("safetensors", "bin")]
        if not (forms := self._at_hand(files) or [name for name in files if name in self._on_hub]):
            raise self._lack(f"it has no {files[0]}")
        return self.folder / self._fetch(forms[:1])[0]

    def digest(self) -> str:
        """Return the hub's commit, or else the digests of a folder's config and weights."""
        if self._repository:
            return self.folder.name
        return " ".join(map(digest_of, [self.folder / self._config_file, *self.weights()]))

    def _at_hand(self, files: Collection[str]) -> list[str]:
        return [file for file in files if (self.folder / file).is_file()]

    def _fetch(self, files: Collection[str]) -> list[str]:
        """Return those of the files that the model has, after fetching any that are not here."""
        if len(self._at_hand(files)) < len(files):
            self._download(_SETTINGS)  # first, so that a cache with weights lacks nothing else
            self._download(files)
        return self._at_hand(files)

    def _download(self, files: Collection[str]) -> None:
        if wanted := sorted({*files}.intersection(self._on_hub).difference(self._at_hand(files))):
            with self._asking_for(some(wanted)) as hub:
                patterns = [glob.escape(file) for file in wanted]
                hub.snapshot_download(
                    self._repository, revision=self.folder.name, allow_patterns=patterns
                )
                if self._at_hand(wanted) != wanted:  # it falls back on the cache without a word
                    raise ConnectionError("the hub did not answer")

    @cached_property
    def _on_hub(self) -> set[str]:
        """The hub's list of files. Without the hub, a model is what the cache holds of it."""
        if not self._repository:
            return set()
        try:
            with self._asking_for("list of files") as hub:
                # snapshot_download has no timeout, so it is called only once the hub has answered.
                asked = {"revision": self.folder.name, "timeout": hub.constants.HF_HUB_ETAG_TIMEOUT}
                if hub.constants.HF_HUB_OFFLINE:
                    return set()
                listed = hub.HfApi().model_info(self._repository, **asked).siblings
                return {file.rfilename for file in listed}
        except NotFetched:
            if not self._at_hand([*_WEIGHTS, *ESPNET2_FILES]):
                raise
            return set()

    def _lack(self, cause: str) -> UserError:
        only_cached = self._repository and not self._on_hub
        cure = "Only the cache was searched; load it once online, without HF_HUB_OFFLINE."
        return UserError(cause, where=self.name, cure=cure if only_cached else "")

    @contextmanager
    def _asking_for(self, what: str) -> Iterator[Any]:
        """Yield huggingface_hub, and turn its errors into one that names the cause and the cure."""
        hub = import_extra("huggingface_hub", "transformers")
        from huggingface_hub.errors import LocalEntryNotFoundError

        try:
            yield hub
        except Exception as raised:  # each HTTP library that it has used has its own
            error = (isinstance(raised, LocalEntryNotFoundError) and raised.__cause__) or raised
            status = getattr(getattr(error, "response", None), "status_code", None)
            cure = "Check the network and any proxy, or give a folder with the model's files."
            if status in (401, 403, 404) or isinstance(error, ValueError):
                cure = "Give a folder, or a name and revision that the hub has and you may read."
            said = f"{type(error).__name__}: {' '.join(str(error).split())[:300].rstrip('.')}"
            cause = f"its {what} cannot be fetched ({said})"
            failure = NotFetched(cause, where=self.name, cure=cure)
            failure.is_lacking = status == 404 or hub.constants.HF_HUB_OFFLINE
            raise failure from None


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(read_text(path))
    except (RecursionError, ValueError, yaml.YAMLError) as error:
        said = " ".join(str(error).split())[:200]
        raise UserError(f"this is not plain YAML ({said})", where=path) from None
    if not isinstance(content, dict):
        raise UserError("this is not a model's config", where=path)
    return content


def _is_within(file: str) -> bool:
    return not (Path(file).is_absolute() or ".." in Path(file).parts)


def _shards_in(index: Path) -> list[str]:
    match read_json(index):
        case {"weight_map": dict(shard_of)} if shard_of:
            shards = sorted({*map(str, shard_of.values())})
            if all(Path(shard).name == shard for shard in shards):
                return shards
    raise UserError("this does not list files of weights in its own folder", where=index)
