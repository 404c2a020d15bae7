"""Calling a fork's constructor, whose parameters its own `train()` would have filled."""

import ast
import inspect
import re
import textwrap
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from asrkit.errors import UserError, some

_ESPNETS_ORDER = ("model", "grad_clip_threshold", "train_iter", "optimizer", "device", "ngpu")
_BUNDLE = re.compile(r"(.*_)?(args|params|hparams|conf|config|cfg|opts|options)", re.IGNORECASE)
_CURE = "Give --train-script with the script that declares it, or give it a default."


class Bundle(Namespace):
    """All that is known, for a parameter such as `params`, read as a dictionary or by attribute."""

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise UserError(f"no option gives the fork's '{name}'", cure=_CURE)
        return vars(self)[name]

    def get(self, name: str, default: Any = None) -> Any:
        return vars(self).get(name, default)


def construct(fork: object, known: Mapping[str, Any]) -> None:
    """Match the parameters by name, since forks reorder and add to ESPnet1's."""
    constructor = type(fork).__init__
    _, *parameters = inspect.signature(constructor).parameters.values()
    rest = {p.kind: p.name for p in parameters if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    named = [p for p in parameters if p.name not in rest.values()]
    needed = [p.name for p in named if p.default is p.empty]
    optional = [p.name for p in named if p.default is not p.empty]
    if keywords := rest.get(inspect.Parameter.VAR_KEYWORD):
        optional += _keys_taken_from(keywords, constructor)
    bundles = filter(_BUNDLE.fullmatch, needed + optional)
    known = {**dict.fromkeys(bundles, Bundle(**known)), **known}
    if lacking := [name for name in needed if name not in known]:
        cause = f"no option gives its {some(lacking)}"
        raise UserError(cause, where=type(fork).__name__, cure=_CURE)
    names = needed + [name for name in optional if known.get(name) is not None]
    in_order = _ESPNETS_ORDER if inspect.Parameter.VAR_POSITIONAL in rest and not named else ()
    constructor(fork, *map(known.get, in_order), **{name: known[name] for name in names})


def _keys_taken_from(keywords: str, function: Any) -> list[str]:
    """Find `kwargs.pop("models")` and the like."""
    try:
        code = ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function))))  # no comments
    except (OSError, SyntaxError):
        return []
    return re.findall(rf"\b{keywords}(?:\.pop\(|\.get\(|\[)'(\w+)'", code)
