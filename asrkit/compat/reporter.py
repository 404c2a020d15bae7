"""What a model's `reporter` is told. It also stands in for Chainer, which then need not be there.

`import asrkit.compat.reporter as chainer` gives `chainer.Chain`, and
`from asrkit.compat import reporter` gives `reporter.report`.
"""

import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from numbers import Real
from typing import Any
from unittest.mock import patch

from torch import Tensor, nn

__all__ = ["Chain", "report"]
_listeners: list[tuple[dict[int, str], dict[str, Any]]] = []


class Chain:
    """The base of a model's `Reporter`."""


def report(values: Mapping[str, Any], observer: object = None) -> None:
    """Put numbers in the log, as Chainer's `report` does."""
    for prefixes, told in _listeners[-1:]:
        if (prefix := "" if observer is None else prefixes.get(id(observer))) is not None:
            told.update({prefix + name: value for name, value in values.items()})


@contextmanager
def reports_of(models: Mapping[str, nn.Module]) -> Iterator[dict[str, Any]]:
    """Yield a dictionary, which afterwards has the numbers that these models have reported.

    `models` has each under the prefix of its names. A reporter that passes nothing on, to Chainer
    or to `report`, gives the arguments of its own `report` by their names.
    """
    found, told, arguments = dict[str, Any](), dict[str, Any](), dict[str, Any]()
    reporters = {prefix: getattr(model, "reporter", model) for prefix, model in models.items()}
    observers = [*models.items(), *reporters.items()]
    with ExitStack() as stack:
        _listeners.append(({id(observer): prefix for prefix, observer in observers}, told))
        stack.callback(_listeners.pop)
        if hasattr(chainer := sys.modules.get("chainer"), "Reporter"):
            theirs = chainer.Reporter()  # type: ignore[union-attr]
            for prefix, observer in observers:
                theirs.add_observer(prefix, observer)
            stack.enter_context(theirs.scope(told))
        for prefix, reporter in reporters.items():
            if inspect.ismethod(own := getattr(reporter, "report", None)):
                stack.enter_context(
                    patch.object(reporter, "report", _noting(own, prefix, arguments))
                )
        yield found
    numbers = ((name, value) for name, value in (told or arguments).items() if _is_number(value))
    found |= {name.replace("/", "", 1) if "/" in name else name: value for name, value in numbers}


def _noting(method: Any, prefix: str, arguments: dict[str, Any]) -> Any:
    def noted(*given: Any, **named: Any) -> Any:
        for name, value in inspect.signature(method).bind(*given, **named).arguments.items():
            # ESPnet1's TTSs report a list of dictionaries.
            for part in value if isinstance(value, list | tuple) else [value]:
                values = part if isinstance(part, Mapping) else {name: part}
                arguments.update({prefix + key: each for key, each in values.items()})
        return method(*given, **named)

    return noted


def _is_number(value: object) -> bool:
    return isinstance(value, Real) or (isinstance(value, Tensor) and value.numel() == 1)
