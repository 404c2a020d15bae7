"""Any class with ESPnet1's `ASRInterface`, as options and an objective."""

import argparse
import importlib
from collections.abc import Mapping
from dataclasses import make_dataclass
from functools import cache
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from asrkit.config import option
from asrkit.data.batch import SpeechBatch
from asrkit.data.stream import BatchStream
from asrkit.errors import UserError
from asrkit.training.clock import Clock
from asrkit.training.objective import Objective, Term

_USUAL_REPORTS = ("loss_ctc", "loss_att", "acc", "cer_ctc", "cer", "wer")


def asr_interface(model_module: str) -> type:
    try:
        return importlib.import_module("espnet.nets.asr_interface").ASRInterface
    except ImportError as error:
        raise UserError(
            f"model-module '{model_module}' is not supported without ESPnet1 ({error})",
            cure="Choose rnn, transformer or conformer, or see docs/migration.md.",
        ) from None


@cache
def _parser_of(kind: Any) -> argparse.ArgumentParser:
    def refuse(message: str) -> NoReturn:
        raise UserError(message, where=kind.__name__)

    parser = importlib.import_module("espnet.bin.asr_train").get_parser(required=False)
    kind.add_arguments(parser)
    parser.error = refuse
    return parser


@cache
def options_of(kind: type, taken: frozenset[str]) -> type:
    """The arguments of the class and of ESPnet1's asr_train.py but `taken`, as an options class.

    Values stay text here, for the class's own parser to read.
    """
    members: list[tuple[str, Any, Any]] = []
    for action in _parser_of(kind)._actions:
        keys = [flag[2:] for flag in action.option_strings if flag.startswith("--")]
        names = [key.replace("-", "_") for key in keys]
        if names and taken.isdisjoint(names) and action.dest != "help":
            field = option(None, " ".join((action.help or "").split()), aliases=tuple(keys[1:]))
            value = bool if action.nargs == 0 else tuple[str, ...] if _is_list(action) else str
            members.append((names[0], value | None, field))
    title = {"__doc__": f"{kind.__name__}, through ESPnet1's parser"}
    return make_dataclass("Options", members, namespace=title, frozen=True)


def namespace_for(kind: type, options: object, ours: Mapping[str, Any]) -> argparse.Namespace:
    """What ESPnet1 would hand the class. `ours` overrides what its parser knows."""
    parser, argv = _parser_of(kind), []
    for action in parser._actions:
        for flag in action.option_strings:
            value = getattr(options, flag[2:].replace("-", "_"), None)
            if action.nargs == 0:
                argv += [flag] if value else []
            elif isinstance(value, str):
                argv.append(f"{flag}={value}")
            elif value:
                argv += [flag, *value] if action.nargs else [f"{flag}={item}" for item in value]
    parsed = vars(parser.parse_args(argv))
    known = {name: value for name, value in ours.items() if name in parsed}
    return argparse.Namespace(**parsed | known | {"backend": "pytorch"})


def completed(kind: type, stored: Mapping[str, Any]) -> argparse.Namespace:
    """The arguments of a model.json, and the defaults of those that came after it."""
    defaults = {action.dest: action.default for action in _parser_of(kind)._actions}
    return argparse.Namespace(**defaults | dict(stored))


def _is_list(action: argparse.Action) -> bool:
    return action.nargs not in (None, "?") or isinstance(action, argparse._AppendAction)


class InterfaceObjective(Objective):
    """The loss that the model returns, taken as a mean over the batch's utterances."""

    def __init__(self, model: nn.Module, stream: BatchStream, width: int) -> None:
        super().__init__(model, stream, width)
        self.terms["loss_model"] = Term()
        self._reported = set(_USUAL_REPORTS)

    def counts(self, batch: SpeechBatch) -> dict[str, float]:
        return dict.fromkeys(["loss_model", *self._reported], len(batch))

    def sums(self, batch: SpeechBatch, clock: Clock) -> dict[str, Tensor]:
        loss, reports = self._forward(*self._converted(batch))
        sums = {name: torch.tensor(reports[name]) for name in reports.keys() & self._reported}
        self._reported |= reports.keys() - {"loss"}  # a new name has its count from now on
        return {name: mean * len(batch) for name, mean in (sums | {"loss_model": loss}).items()}

    def _converted(self, batch: SpeechBatch) -> tuple[Tensor, Tensor, Tensor]:
        """As ESPnet1 batches: the longest first, subsampled, and the tokens padded with -1."""
        order = batch.feature_lengths.argsort(descending=True, stable=True)
        step, device = int(getattr(self.model, "subsample", [1])[0]), batch.features.device
        padded = torch.arange(batch.tokens.size(1)) >= batch.token_lengths[:, None]
        tokens, lengths = batch.tokens.masked_fill(padded.to(device), -1), batch.feature_lengths
        return batch.features[order, ::step], -(-lengths[order] // step).to(device), tokens[order]

    def _forward(self, *inputs: Tensor) -> tuple[Tensor, dict[str, float]]:
        """Run the model, and catch what it tells Chainer's reporter."""
        if not hasattr(self.model, "reporter"):
            return self.model(*inputs).mean(), {}
        reporter, told = importlib.import_module("chainer").Reporter(), dict[str, Any]()
        reporter.add_observer("main", self.model.reporter)
        with reporter.scope(told):
            loss = self.model(*inputs).mean()
        return loss, {k.removeprefix("main/"): float(v) for k, v in told.items() if v is not None}
