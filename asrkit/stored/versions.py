"""The version that each of asrkit's own formats carries."""

from collections.abc import Mapping
from typing import Any

from asrkit.errors import UserError

VERSION_KEY = "asrkit_format"


def require_readable(content: Mapping[str, Any], newest: int, where: object) -> None:
    if not isinstance(version := content.get(VERSION_KEY, 0), int):
        raise UserError(f"its {VERSION_KEY} is not a whole number", where=where)
    if version > newest:
        cause = f"has format version {version}, and this asrkit reads up to {newest}"
        raise UserError(cause, where=where, cure="Upgrade asrkit.")
