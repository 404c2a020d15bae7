"""The shape of a pretrained network, as far as asrkit passes it on to transformers.

A config can also name code to fetch, such as an attention kernel on the hub, and it may come from
a stranger. So only the keys below are kept, each with a value of its type and within its limits.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import torch

from asrkit.config import Settings, option, to_dict
from asrkit.config.limits import MAX_HEADS, MAX_KERNEL, MAX_LAYERS, MAX_SAMPLE_RATE, MAX_WIDTH
from asrkit.errors import UserError, import_extra, is_out_of_memory

MODEL_TYPES = ("wav2vec2", "hubert", "wavlm")
_MAX_FRAMES_PER_SECOND = 1000
_CHECKPOINTING = "gradient_checkpointing"
_Activation = Literal[
    "gelu", "gelu_new", "gelu_fast", "gelu_python", "gelu_pytorch_tanh", "quick_gelu",
    "relu", "leaky_relu", "silu", "swish", "mish", "tanh",
]  # fmt: skip


def _size(at_most: int, default: Any = None) -> Any:
    return option(default, at_least=1, at_most=at_most)


def _share() -> Any:
    return option(None, at_least=0, at_most=1)


@dataclass(frozen=True)
class _Config:
    """The keys of transformers' config that are kept. One not given has its default there."""

    model_type: str = option()
    hidden_size: int | None = _size(MAX_WIDTH)
    intermediate_size: int | None = _size(MAX_WIDTH)
    num_hidden_layers: int | None = _size(MAX_LAYERS)
    num_attention_heads: int | None = _size(MAX_HEADS)
    hidden_act: _Activation | None = option(None)
    do_stable_layer_norm: bool | None = option(None)
    layer_norm_eps: float | None = _share()
    initializer_range: float | None = _share()

    conv_dim: tuple[int, ...] = _size(MAX_WIDTH, ())
    conv_kernel: tuple[int, ...] = _size(MAX_KERNEL, ())
    conv_stride: tuple[int, ...] = _size(MAX_KERNEL, ())
    conv_bias: bool | None = option(None)
    feat_extract_norm: Literal["group", "layer"] | None = option(None)
    feat_extract_activation: _Activation | None = option(None)
    feat_proj_layer_norm: bool | None = option(None)

    num_conv_pos_embeddings: int | None = _size(MAX_KERNEL)
    num_conv_pos_embedding_groups: int | None = _size(MAX_WIDTH)
    num_buckets: int | None = _size(MAX_WIDTH)
    max_bucket_distance: int | None = _size(MAX_WIDTH)

    hidden_dropout: float | None = _share()
    activation_dropout: float | None = _share()
    attention_dropout: float | None = _share()
    feat_proj_dropout: float | None = _share()
    layerdrop: float | None = _share()
    mask_time_prob: float | None = _share()
    mask_feature_prob: float | None = _share()
    gradient_checkpointing: bool | None = option(None)

    vocab_size: int | None = _size(2**24)
    pad_token_id: int | None = option(None, at_least=0)


@dataclass(frozen=True)
class _Input:
    sample_rate: int = option(at_least=1000, at_most=MAX_SAMPLE_RATE)
    normalizes: bool = option()


@dataclass(frozen=True)
class Architecture:
    """All that rebuilds a pretrained network without its source."""

    config: dict[str, Any]  # transformers'
    sample_rate: int
    normalizes: bool  # each utterance's samples, to mean 0 and variance 1

    @classmethod
    def read(cls, stored: object, where: object) -> "Architecture":
        match stored:
            case {"config": dict(config), "sample_rate": _, "normalizes": _}:
                audio = Settings.from_stored(stored, where).get(_Input)
                known = known_config(config, where)
                _require_sane_convolutions(known, audio.sample_rate, where)
                return cls(known, audio.sample_rate, audio.normalizes)
        raise UserError("its pretrained architecture is missing or malformed", where=where)

    def build(self) -> Any:
        """Build transformers' network, with weights that are yet to be loaded."""
        transformers = import_extra("transformers")
        try:
            config = transformers.AutoConfig.for_model(**self.config | {_CHECKPOINTING: False})
            # Elsewhere transformers draws the weights, and replaces torch's initialisers meanwhile.
            with torch.device("meta"):
                network = transformers.MODEL_MAPPING[type(config)](config)
        except Exception as error:  # its versions differ in how they refuse sizes that disagree
            if is_out_of_memory(error):
                raise
            said = " ".join(str(error).split())[:300]
            raise UserError(f"the pretrained architecture cannot be built ({said})") from None
        if self.config.get(_CHECKPOINTING):
            _recompute_activations(network)
        like = torch.empty(0, dtype=torch.float32)  # on the caller's device, which may be meta
        unset = {name: like.new_empty(value.shape) for name, value in network.state_dict().items()}
        network.load_state_dict(unset, assign=True)
        return network


def _recompute_activations(network: Any) -> None:
    """transformers 4 would choose the reentrant kind, which `backward(inputs=...)` refuses."""
    enable = getattr(network, "activation_checkpointing_enable", None)  # its later name
    (enable or network.gradient_checkpointing_enable)({"use_reentrant": False})


def known_config(config: Mapping[str, Any], where: object) -> dict[str, Any]:
    if (model_type := config.get("model_type")) not in MODEL_TYPES:
        cause = f"a model of type '{model_type!s:.50}' is not supported"
        cure = "Choose a Whisper, wav2vec 2.0, HuBERT or WavLM model."
        raise UserError(cause, where=where, cure=cure)
    for key in ("add_adapter", "adapter_attn_dim", "conv_pos_batch_norm"):
        if config.get(key):
            raise UserError(f"a pretrained model with {key} is not supported", where=where)
    known = to_dict(Settings.from_stored(config, where).get(_Config))
    return {key: value for key, value in known.items() if value not in (None, [])}


def _require_sane_convolutions(config: Mapping[str, Any], sample_rate: int, where: object) -> None:
    if not (strides := config.get("conv_stride")):
        return
    if (
        len(strides) > MAX_LAYERS
        or not 1 <= sample_rate / math.prod(strides) <= _MAX_FRAMES_PER_SECOND
    ):
        cause = f"its conv_stride must leave from 1 to {_MAX_FRAMES_PER_SECOND} frames a second"
        raise UserError(cause, where=where)
