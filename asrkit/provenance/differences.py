"""Saying how the settings of a step differ from those in a record."""

from collections.abc import Mapping
from typing import Any

from asrkit.errors import some

_CHANGED_DIGESTS = {
    "cmvn": "the CMVN statistics differ",
    "bpemodel": "the sentencepiece model differs",
    "front_end": "the filterbanks, their CMVN, the transforms or the bandwidth differ",
}


def differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    """Name the settings that both have, with other values."""
    return some(
        _CHANGED_DIGESTS.get(name) or f"{name.replace('_', '-')} is {value} and was {then[name]}"
        for name, value in now.items()
        if value != "" and then.get(name, value) != value
    )
