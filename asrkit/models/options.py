"""The kinds of option that networks share, each with its limits."""

from typing import Any

from asrkit.config import option
from asrkit.config.limits import MAX_HEADS, MAX_KERNEL, MAX_LAYERS, MAX_WIDTH


def width_option(default: int | None, help: str, at_least: int = 1) -> Any:
    return option(default, help, at_least=at_least, at_most=MAX_WIDTH)


def layers_option(default: int | None, help: str, at_least: int = 1) -> Any:
    return option(default, help, at_least=at_least, at_most=MAX_LAYERS)


def kernel_option(default: int, help: str, at_least: int = 1) -> Any:
    return option(default, help, at_least=at_least, at_most=MAX_KERNEL)


def heads_option(default: int, help: str) -> Any:
    return option(default, help, at_least=1, at_most=MAX_HEADS)


def dropout_option(default: float | None, help: str, aliases: tuple[str, ...] = ()) -> Any:
    return option(default, help, aliases=aliases, at_least=0, at_most=0.99)
