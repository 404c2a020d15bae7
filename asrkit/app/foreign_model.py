"""A --model-module that is none of ours, but a class with ESPnet1's `ASRInterface`."""

import json
import logging
from argparse import Namespace
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from asrkit.compat.espnet_model import for_search
from asrkit.compat.espnet_training import asr_interface, completed, namespace_for, options_of
from asrkit.config import Settings, option, to_dict
from asrkit.config.fields import fields_of
from asrkit.config.plugins import load_class
from asrkit.config.settings import CommonOptions
from asrkit.errors import UserError
from asrkit.files import read_json, write_json
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.asr import AsrModel
from asrkit.models.options import FAMILIES, AsrModelOptions
from asrkit.weights.description import AsrDescription
from asrkit.weights.espnet_arguments import find_preprocess
from asrkit.weights.files import load_into


@dataclass(frozen=True)
class _Choice:
    model_module: str = option("rnn")


@dataclass(frozen=True)
class ForeignModel:
    kind: type
    own_options: Sequence[type]  # those of asr-train, which its parser does not get to read

    @classmethod
    def chosen(cls, settings: Settings, own_options: Iterable[type]) -> "ForeignModel | None":
        name = settings.get(_Choice).model_module
        if name in FAMILIES or ":" not in name:
            return None
        return cls(_class_of(name), [*own_options, CommonOptions])

    @property
    def options(self) -> type:
        fields = [field for options in self.own_options for field in fields_of(options)]
        return options_of(self.kind, frozenset(field.name for field in fields))

    def arguments(self, settings: Settings, vocabulary: Vocabulary) -> Namespace:
        ours = to_dict(*map(settings.get, self.own_options))
        given = {name: value for name, value in ours.items() if settings.first_given(name)}
        arguments = namespace_for(self.kind, settings.get(self.options), given)
        arguments.char_list = vocabulary.tokens
        return arguments


def new_network(kind: type, input_size: int, output_size: int, arguments: Namespace) -> nn.Module:
    try:
        return kind(input_size, output_size, arguments)
    except ImportError as error:  # ESPnet1 leaves packages such as the transducer's loss to users
        raise UserError(f"cannot be built ({error})", where=arguments.model_module) from None


def write_description(input_size: int, arguments: Namespace, path: Path, _settings: object) -> None:
    """ESPnet1's own model.json, so that its asr_recog.py can decode the weights too."""
    plain = json.loads(json.dumps(vars(arguments), default=str))
    write_json(path, [input_size, len(arguments.char_list), plain])


def load_foreign(name: str, path: Path, description_path: Path) -> tuple[AsrModel, AsrDescription]:
    """The class is the caller's to name: a downloaded model.json must not choose code to run."""
    match read_json(description_path):
        case [int(input_size), int(output_size), {"char_list": list(tokens)} as arguments]:
            kind = _class_of(name)
            network = new_network(kind, input_size, output_size, completed(kind, arguments))
            load_into(network, path)
            preprocess = find_preprocess(arguments.get("preprocess_conf"), description_path)
            heard = AsrDescription(input_size, Vocabulary(tokens), AsrModelOptions(), preprocess)
            return for_search(network, input_size), heard
    raise UserError("this does not describe a recogniser", where=description_path)


def _class_of(name: str) -> type[nn.Module]:
    kind = load_class(name, asr_interface(name))
    # ESPnet1's first message gives the root logger a handler, which would repeat all of ours.
    logging.getLogger("asrkit").propagate = False
    if not issubclass(kind, nn.Module):
        raise UserError("is not a torch module, and Chainer's are not supported", where=name)
    return kind
