"""The files of a model in transformers' format: a folder's, or those of `NAME[@REVISION]`.

They are fetched one by one, so that a file that the model lacks is told from one that the network
did not deliver. transformers, which takes both for the first, then sees only a folder.
"""

from pathlib import Path
from typing import Any

from asrkit.errors import UserError, import_extra
from asrkit.files import digest_of, read_json

_ABSENT = (403, 404)  # some mirrors of the hub answer 403 for a file that they lack
_FORMATS, _INDEX = ("model.safetensors", "pytorch_model.bin"), ".index.json"
_WEIGHTS = [name + suffix for name in _FORMATS for suffix in ("", _INDEX)]


class ModelSource:
    def __init__(self, name: str) -> None:
        self.name = name
        self._repository, self._revision = None, ""
        if Path(name).is_dir():
            self.folder = Path(name)
        else:
            self._repository, _, self._revision = name.partition("@")
            self.folder = self._download("config.json").parent
            self._revision = self.folder.name  # the commit, so that all files are of one
        self.config: Any = read_json(self.folder / "config.json")
        if not isinstance(self.config, dict):
            raise UserError("this is not a model's config", where=self.folder / "config.json")

    def has_feature_extractor(self) -> bool:
        return self._has("preprocessor_config.json") or self._has("processor_config.json")

    def has_tokenizer(self) -> bool:
        if not (self._has("vocab.json") or self._has("tokenizer.json")):
            return False
        for name in ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"):
            self._has(name)
        return True

    def json(self, file: str) -> Any:
        """Its content, or None if the model has no such file."""
        return read_json(self.folder / file) if self._has(file) else None

    def weights(self) -> list[Path]:
        # Any form that is at hand will do, so the hub need not be asked for a better one.
        for name in sorted(_WEIGHTS, key=lambda name: not (self.folder / name).is_file()):
            if not self._has(name):
                continue
            if not name.endswith(_INDEX):
                return [self.folder / name]
            shards = sorted(set(read_json(self.folder / name)["weight_map"].values()))
            if all(Path(shard).name == shard and self._has(shard) for shard in shards):
                return [self.folder / shard for shard in shards]
            raise self._lack(f"a file in its {name} is missing")
        raise self._lack(f"it has no {' or '.join(_FORMATS)}")

    def digest(self) -> str:
        """The hub's commit, or else the digests of a folder's config and weights."""
        if self._repository:
            return self._revision
        return " ".join(map(digest_of, [self.folder / "config.json", *self.weights()]))

    def _has(self, file: str) -> bool:
        """Fetch it, if there is one. Offline, the model is what the cache holds of it."""
        if self._repository and not self._is_offline():
            hub = import_extra("huggingface_hub", "transformers")
            if hub.try_to_load_from_cache(self._repository, file, revision=self._revision) is None:
                try:
                    self._download(file)
                except NotFetched as error:
                    if not error.is_absent:
                        raise
        return (self.folder / file).is_file()

    def _is_offline(self) -> bool:
        return bool(import_extra("huggingface_hub", "transformers").constants.HF_HUB_OFFLINE)

    def _lack(self, cause: str) -> UserError:
        is_cached = self._repository and self._is_offline()
        cure = "Only the cache was searched; load it once without HF_HUB_OFFLINE."
        return UserError(cause, where=self.name, cure=cure if is_cached else "")

    def _download(self, file: str) -> Path:
        hub = import_extra("huggingface_hub", "transformers")
        from huggingface_hub import errors

        try:
            return Path(
                hub.hf_hub_download(self._repository, file, revision=self._revision or None)
            )
        except Exception as error:  # each HTTP library that it has used has its own
            is_wrapped = isinstance(error, errors.LocalEntryNotFoundError)
            raise NotFetched(self.name, file, (is_wrapped and error.__cause__) or error) from None


class NotFetched(UserError):
    def __init__(self, name: str, file: str, error: BaseException) -> None:
        status = getattr(getattr(error, "response", None), "status_code", None)
        self.is_absent = status in _ABSENT
        cure = "Check the network and any proxy, or give a folder with the model's files."
        if status in (401, *_ABSENT) or isinstance(error, ValueError):
            cure = "Give a folder, or a name and revision that the hub has and that you may read."
        said = f"{type(error).__name__}: {' '.join(str(error).split())[:300].rstrip('.')}"
        super().__init__(f"its {file} cannot be fetched ({said})", where=name, cure=cure)
