"""Starting from another model's weights, and freezing some."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from asrkit.config import option
from asrkit.errors import UserError, did_you_mean
from asrkit.weights.espnet_names import our_names, renamed
from asrkit.weights.files import load_into, load_weights, require_fit

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TransferOptions:
    """Transfer. A module is named by the start of its parameters' names, ours or ESPnet1's"""

    init: Path | None = option(None, "Weights or a snapshot to take the whole model from.")
    enc_init: Path | None = option(None, "Weights or a snapshot to take enc-init-mods from.")
    enc_init_mods: tuple[str, ...] = option(
        ("encoder.",), "The modules to take from enc-init, with commas between."
    )
    dec_init: Path | None = option(None, "Weights or a snapshot to take dec-init-mods from.")
    dec_init_mods: tuple[str, ...] = option(
        ("decoder.",), "The modules to take from dec-init, with commas between."
    )
    freeze_mods: tuple[str, ...] = option(
        (), "Modules that stay frozen in training, with commas between."
    )


def copy_initial_weights(model: nn.Module, options: TransferOptions) -> None:
    if options.init:
        load_into(model, options.init)
    sources = (options.enc_init, options.enc_init_mods), (options.dec_init, options.dec_init_mods)
    for path, modules in sources:
        if path is not None:
            own = model.state_dict()
            wanted = {name: own[name] for name in names_under(modules, own)}
            stored = renamed(load_weights(path), own)
            given = {name: value for name, value in stored.items() if name in wanted}
            require_fit(given, wanted, path)
            model.load_state_dict(given, strict=False)
            logger.info("took %d tensors (%s) from %s", len(given), ", ".join(modules), path)


def freeze(model: nn.Module, modules: Sequence[str]) -> None:
    parameters = dict(model.named_parameters())
    for name in names_under(modules, parameters):
        parameters[name].requires_grad_(False)


def names_under(modules: Sequence[str], names: Iterable[str]) -> list[str]:
    names, starts = list(names), []
    for module in modules:
        found = [ours for ours in our_names(module) if any(n.startswith(ours) for n in names)]
        starts += found[:1]
        if not found:
            known = {".".join(name.split(".")[:depth]) for name in names for depth in (1, 2, 3)}
            raise UserError(f"the model has no module '{module}'", cure=did_you_mean(module, known))
    return [name for name in names if name.startswith(tuple(starts))]
