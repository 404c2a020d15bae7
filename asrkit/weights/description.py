"""`model.json`: what rebuilds a network around its weights, in ESPnet1's layout."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asrkit.config import Settings, to_dict
from asrkit.errors import UserError
from asrkit.features.preprocess import Preprocess
from asrkit.files import read_json, write_json
from asrkit.formats.versions import VERSION_KEY, require_readable
from asrkit.formats.vocabulary import BLANK, Vocabulary
from asrkit.models.lm import LmOptions
from asrkit.models.options import AsrModelOptions

FILE_NAME = "model.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class AsrDescription:
    input_size: int
    vocabulary: Vocabulary
    options: AsrModelOptions
    preprocess: Preprocess

    def write(self, path: Path, settings: dict[str, Any]) -> None:
        """Store the description among all the `settings` of its training."""
        own = {"char_list": self.vocabulary.tokens, "preprocess": self.preprocess.to_stored()}
        arguments = settings | to_dict(self.options) | own | {VERSION_KEY: FORMAT_VERSION}
        write_json(path, [self.input_size, len(self.vocabulary), arguments])

    @classmethod
    def read(cls, path: Path) -> "AsrDescription":
        match read_json(path):
            case [int(input_size), int(), {"char_list": list(tokens)} as arguments]:
                require_readable(arguments, FORMAT_VERSION, path)
                options = Settings.from_stored(arguments, path).get(AsrModelOptions)
                preprocess = Preprocess.from_stored(arguments.get("preprocess", []), path)
                return cls(input_size, Vocabulary(tokens), options, preprocess)
        raise UserError("this does not describe a recogniser", where=path)


@dataclass(frozen=True)
class LmDescription:
    vocabulary: Vocabulary
    options: LmOptions

    def write(self, path: Path, settings: dict[str, Any]) -> None:
        ids = {token: index for index, token in enumerate(self.vocabulary.tokens)}
        own = {"char_list_dict": ids, "n_vocab": len(ids), VERSION_KEY: FORMAT_VERSION}
        write_json(path, settings | to_dict(self.options) | own)

    @classmethod
    def read(cls, path: Path) -> "LmDescription":
        match read_json(path):
            case {"char_list_dict": dict(ids)} as arguments if BLANK in ids:
                require_readable(arguments, FORMAT_VERSION, path)
                options = Settings.from_stored(arguments, path).get(LmOptions)
                return cls(Vocabulary(sorted(ids, key=ids.__getitem__)), options)
        raise UserError("this does not describe a language model", where=path)
