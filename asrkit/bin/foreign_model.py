"""A --model-module that is none of ours, but a class with ESPnet1's `ASRInterface`."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from asrkit.bin.main import CommonOptions
from asrkit.bin.plugins import load_class
from asrkit.compat.espnet import asr_interface, namespace_for, options_of
from asrkit.config import Settings, option, to_dict
from asrkit.config.fields import fields_of
from asrkit.errors import UserError
from asrkit.files import write_json
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.options import FAMILIES

_SHORTEST_INPUT = 7  # for ESPnet1's convolutional front end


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
        kind = load_class(name, asr_interface(name))
        if not issubclass(kind, nn.Module):
            raise UserError("is not a torch module, and Chainer's are not supported", where=name)
        return cls(kind, [*own_options, CommonOptions])

    @property
    def options(self) -> type:
        fields = [field for options in self.own_options for field in fields_of(options)]
        return options_of(self.kind, frozenset(field.name for field in fields))

    def build(self, settings: Settings, input_size: int, vocabulary: Vocabulary) -> "Built":
        ours = to_dict(*map(settings.get, self.own_options))
        given = {name: value for name, value in ours.items() if settings.first_given(name)}
        arguments = namespace_for(self.kind, settings.get(self.options), given)
        arguments.char_list = vocabulary.tokens
        network = self.kind(input_size, len(vocabulary), arguments)
        return Built(network, input_size, vars(arguments))


@dataclass(frozen=True)
class Built:
    """The network, and in its place the little that batching asks about a recogniser."""

    network: nn.Module
    input_size: int
    arguments: dict[str, Any]
    ctc = sample_rate = None

    @property
    def encoder(self) -> "Built":
        return self

    @property
    def width(self) -> int:
        """What ESPnet1 scales Noam's rate by."""
        return self.arguments.get("noam_adim") or self.arguments.get("adim", 1)

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return lengths * (lengths >= _SHORTEST_INPUT)

    def write_description(self, path: Path, settings: dict[str, Any]) -> None:
        """ESPnet1's own model.json, so that its asr_recog.py can decode the weights."""
        arguments = json.loads(json.dumps(self.arguments, default=str))
        write_json(path, [self.input_size, len(arguments["char_list"]), arguments])
