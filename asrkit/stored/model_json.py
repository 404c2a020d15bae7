"""The versions of `model.json`.

A reader skips the keys that it does not know, since most only record how the model was trained.
Version 2 lists under `requires` those that it may not skip. A model that needs nothing newer is
still written as version 1, which more releases open.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from asrkit.config.limits import MAX_WIDTH
from asrkit.errors import UserError, some
from asrkit.stored import versions
from asrkit.stored.versions import VERSION_KEY

FILE_NAME = "model.json"
FORMAT_VERSION = 2

# What every reader of version 1 understands of a recogniser. These never change.
_FIRST_MODULES = {"rnn", "transformer", "conformer", "pretrained"}
_FIRST_KEYS = """
    aconv_chans aconv_filts adim aheads atype char_list cnn_module_kernel cnn_module_norm
    context_residual dlayers dropout_rate dropout_rate_decoder dtype dunits elayers eprojs etype
    eunits front_end frontend_channels macaron_style model_module mtlalpha preprocess
    pretrained_architecture pretrained_frozen_layers pretrained_mask_share pretrained_model
    rel_pos_type sampling_probability subsample transformer_attn_dropout_rate
    transformer_encoder_activation_type transformer_encoder_pos_enc_layer_type
    transformer_encoder_selfattn_layer_type transformer_init transformer_input_layer
    transformer_normalize_before use_cnn_module
"""


def stamp(needed: Iterable[str] = (), family: str | None = None) -> dict[str, Any]:
    """The keys that give the lowest version with room for this family and these keys."""
    newer = sorted(set(needed) - set(_FIRST_KEYS.split()))
    if newer or (family and family not in _FIRST_MODULES):
        return {VERSION_KEY: 2, "requires": newer}
    return {VERSION_KEY: 1}


def require_readable(arguments: Mapping[str, Any], where: object) -> None:
    versions.require_readable(arguments, FORMAT_VERSION, where)


def require_known(arguments: Mapping[str, Any], known: Collection[str], where: object) -> None:
    required = arguments.get("requires", []) if VERSION_KEY in arguments else []
    if unknown := [key for key in words_in(required, "requires", where) if key not in known]:
        cure = "Upgrade asrkit, or name the class that it was trained with."
        raise UserError(f"it needs {some(unknown)}, which is unknown here", where=where, cure=cure)


def words_in(value: object, key: str, where: object) -> list[str]:
    if not (isinstance(value, list) and all(isinstance(word, str) for word in value)):
        raise UserError(f"its '{key}' is not a list of strings", where=where)
    return value


def tokens_in(value: object, key: str, where: object) -> list[str]:
    if len(tokens := words_in(value, key, where)) < 2:
        raise UserError(f"its '{key}' lists no tokens", where=where)
    return tokens


def size_in(value: object, name: str, where: object, at_least: int = 1) -> int:
    if not (type(value) is int and at_least <= value <= MAX_WIDTH):
        raise UserError(f"its {name} must be from {at_least} to {MAX_WIDTH:,}", where=where)
    return value
