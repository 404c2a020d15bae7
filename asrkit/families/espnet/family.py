"""The family of a user's class with ESPnet1's `ASRInterface`."""

import json
from argparse import Namespace
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from torch import nn

from asrkit.config import Settings, to_dict
from asrkit.config.fields import names_in
from asrkit.config.own_parser import OwnParser
from asrkit.config.plugins import load_class
from asrkit.errors import UserError
from asrkit.families.espnet.model import InterfaceEncoder, InterfaceModel
from asrkit.families.interface import AsrModel, Family, ModelConfig
from asrkit.formats.vocabulary import Vocabulary


class EspnetFamily(Family):
    """One ESPnet1 class. Its config is ESPnet1's arguments, so ESPnet1 can decode it too."""

    is_self_contained = True

    def __init__(self, name: str, shared_options: Sequence[type], script: Path | None) -> None:
        """`shared_options` are asr-train's, which the class's parser does not get to read."""
        self.name = name
        self._kind = _class_of(name)
        self._shared_options, self._parser = shared_options, OwnParser(self._kind, script)
        self.options = [self._parser.options(frozenset(names_in(shared_options)))]

    def build(self, config: ModelConfig, input_size: int, vocabulary: Vocabulary) -> AsrModel:
        return self._new_model(self._parser.completed(config), input_size, vocabulary)

    def start(
        self, settings: Settings, input_size: int, vocabulary: Vocabulary
    ) -> tuple[AsrModel, ModelConfig]:
        ours = to_dict(*map(settings.get, self._shared_options))
        given = {name: value for name, value in ours.items() if settings.first_given(name)}
        arguments = self._parser.parse(settings.get(self.options[0]), given)
        model = self._new_model(arguments, input_size, vocabulary)
        return model, json.loads(json.dumps(vars(arguments), default=str))

    def read_config(self, arguments: Mapping[str, Any], where: object) -> ModelConfig:
        return dict(arguments)

    def _new_model(self, arguments: Namespace, input_size: int, vocabulary: Vocabulary) -> AsrModel:
        arguments.char_list = vocabulary.tokens
        try:
            network = self._kind(input_size, len(vocabulary), arguments)
        except ImportError as error:  # ESPnet1 leaves some packages to its users
            raise UserError(f"cannot be built ({error})", where=self.name) from None
        noam_width = getattr(arguments, "noam_adim", 0) or getattr(arguments, "adim", 1)
        return InterfaceModel(InterfaceEncoder(network, input_size, noam_width), vocabulary)


def _class_of(name: str) -> type:
    if name.startswith("espnet.") and not find_spec("espnet"):
        raise UserError(
            f"model-module '{name}' is not supported without ESPnet1",
            cure="Choose one of our models, or see docs/migration.md.",
        )
    kind = load_class(name, object)
    if not issubclass(kind, nn.Module):
        cure = "Subclass asrkit.Encoder, or write a torch module as for ESPnet1."
        raise UserError("is neither an encoder nor a torch module", where=name, cure=cure)
    return kind
