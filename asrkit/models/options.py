"""The options of a recogniser's network, under ESPnet1's names and with its defaults."""

import re
from dataclasses import dataclass, fields
from typing import Literal

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.models.layers import LayerShape

FAMILIES = {
    "rnn": "rnn",
    "transformer": "transformer",
    "conformer": "conformer",
    "pretrained": "pretrained",
    "espnet.nets.pytorch_backend.e2e_asr:E2E": "rnn",
    "espnet.nets.pytorch_backend.e2e_asr_transformer:E2E": "transformer",
    "espnet.nets.pytorch_backend.e2e_asr_conformer:E2E": "conformer",
}


_RNN_ENCODER = re.compile("(vgg)?b?(lstm|gru)p?")
_ATTENTION_KEYS = ("transformer_", "frontend_", "rel_pos_", "macaron_", "use_cnn_", "cnn_module_")


@dataclass(frozen=True)
class RnnOptions:
    """The RNN model"""

    etype: str = option(
        "blstmp",
        "The encoder: lstm or gru, with b before it for both directions, vgg before that for "
        "convolutions that keep one frame in 4, and p after it for a projection in each layer.",
    )
    eprojs: int = option(320, "Width of the encoder's projections and output.", at_least=1)
    subsample: str = option(
        "1",
        "Keep one frame in so many, at the input and after each layer, as in 1_2_2_1_1. "
        "Only for an etype with p and without vgg.",
    )
    atype: Literal["dot", "add", "location"] = option("dot", "The decoder's attention.")
    aconv_chans: int = option(10, "location: its filters over where it has been.")
    aconv_filts: int = option(100, "location: their reach to either side.", at_least=0)
    dtype: Literal["lstm", "gru"] = option("lstm", "The decoder's cell.")
    context_residual: bool = option(False, "The output layer also sees the attention's context.")
    dropout_rate_decoder: float = option(0.0, "Dropout in the decoder.", at_least=0, at_most=0.99)
    sampling_probability: float = option(
        0.0, "The chance that a step is fed the decoder's own last guess.", at_least=0, at_most=1
    )

    @property
    def can_subsample(self) -> bool:
        return self.etype.endswith("p") and not self.etype.startswith("vgg")


@dataclass(frozen=True)
class AsrModelOptions(RnnOptions):
    """Model"""

    model_module: str = option(
        "rnn",
        "rnn, transformer or conformer, or ESPnet1's path for one of them; pretrained; or, where "
        "ESPnet is installed, any other class with its ASRInterface.",
    )
    mtlalpha: float = option(
        0.5, "CTC's share of the loss. A branch with no share is not built.", at_least=0, at_most=1
    )
    adim: int = option(320, "Width of the encoder and the decoder; rnn: of attention.", at_least=2)
    aheads: int = option(4, "Attention heads.", at_least=1)
    elayers: int = option(4, "Encoder layers.", at_least=1)
    eunits: int = option(300, "Feed-forward width in the encoder; rnn: its cells.", at_least=1)
    dlayers: int = option(1, "Decoder layers.", at_least=1)
    dunits: int = option(320, "Feed-forward width in the decoder; rnn: its cells.", at_least=1)
    dropout_rate: float = option(
        0.0, "Dropout everywhere; rnn: but in the decoder.", at_least=0, at_most=0.99
    )
    transformer_attn_dropout_rate: float | None = option(
        None, "Dropout of attention weights; dropout-rate if not given.", at_least=0, at_most=0.99
    )
    transformer_input_layer: Literal["conv2d", "conv2d6", "conv2d8", "linear"] = option(
        "conv2d", "The front end, which keeps one frame in 4, 6, 8 or 1."
    )
    frontend_channels: int | None = option(
        None, "Channels of the front end; adim if not given. Fewer are far cheaper.", at_least=1
    )
    transformer_init: Literal[
        "pytorch",
        "xavier_uniform",
        "xavier_normal",
        "kaiming_uniform",
        "kaiming_normal",
        "adaptive-profiling",
    ] = option("pytorch", "Initial weights. adaptive-profiling is Admin, for post-norm stacks.")
    transformer_normalize_before: bool = option(True, "Pre-norm layers; post-norm if false.")
    transformer_encoder_pos_enc_layer_type: Literal["abs_pos", "rel_pos", "rotary"] = option(
        "abs_pos", "How the encoder tells positions. rotary is relative, and cheaper than rel_pos."
    )
    transformer_encoder_selfattn_layer_type: Literal["selfattn", "rel_selfattn", "none"] = option(
        "selfattn",
        "rel_selfattn goes with rel_pos. none leaves a Conformer its convolutions alone, which "
        "overfit less on minutes of speech.",
    )
    rel_pos_type: Literal["legacy", "latest"] = option("legacy", "ESPnet1's version of rel_pos.")
    transformer_encoder_activation_type: Literal["swish", "relu", "tanh", "selu", "hardtanh"] = (
        option("swish", "Conformer: the activation.")
    )
    macaron_style: bool = option(False, "Conformer: a half feed-forward block on either side.")
    use_cnn_module: bool = option(False, "Conformer: a convolution module in each layer.")
    cnn_module_kernel: int = option(31, "Conformer: its kernel size, odd.", at_least=1)
    cnn_module_norm: Literal["batch", "layer"] = option(
        "batch",
        "Conformer: its normalisation. With layer, a batch's rows do not affect each other.",
    )
    pretrained_model: str | None = option(
        None, "pretrained: a wav2vec 2.0, HuBERT or WavLM model's name on the hub, or its folder."
    )
    pretrained_frozen_layers: int = option(
        0, "pretrained: its lowest layers that stay frozen, as its convolutions do.", at_least=0
    )
    pretrained_mask_share: float = option(
        0.05, "pretrained: the share of frames hidden in training.", at_least=0, at_most=0.9
    )

    def __post_init__(self) -> None:
        if self.model_module not in FAMILIES:
            cure = "Choose rnn, transformer, conformer or pretrained."
            raise UserError(f"model-module '{self.model_module}' is not supported", cure=cure)
        self._refuse_another_familys_options()
        conflicts = {
            "model-module: pretrained and pretrained-model go together": (
                (self.model_module == "pretrained") != bool(self.pretrained_model)
            ),
            "a pretrained model is tuned by CTC alone, with mtlalpha: 1": (
                self.pretrained_model and self.mtlalpha < 1
            ),
        } | (self._rnn_conflicts() if self.is_rnn else self._attention_conflicts())
        for rule, broken in conflicts.items():
            if broken:
                raise UserError(rule)

    def _refuse_another_familys_options(self) -> None:
        for field in fields(self if self.is_rnn else RnnOptions):
            is_foreign = field.name.startswith(_ATTENTION_KEYS) or not self.is_rnn
            if is_foreign and getattr(self, field.name) != field.default:
                key, family = field.name.replace("_", "-"), FAMILIES[self.model_module]
                cure = "Leave it out, or set model-module."
                raise UserError(f"'{key}' is not an option of the {family} model", cure=cure)

    def _rnn_conflicts(self) -> dict[str, object]:
        return {
            f"etype '{self.etype}' is not supported; it is [vgg][b]lstm[p] or [vgg][b]gru[p]": (
                not _RNN_ENCODER.fullmatch(self.etype)
            ),
            f"subsample must be numbers from 1 to 99 with _ between, not '{self.subsample}'": (
                not re.fullmatch("[1-9][0-9]?(_[1-9][0-9]?)*", self.subsample)
            ),
            "location attention needs aconv-chans of at least 1": (
                self.atype == "location" and self.aconv_chans < 1
            ),
        }

    def _attention_conflicts(self) -> dict[str, object]:
        positions = self.transformer_encoder_pos_enc_layer_type
        relative = self.transformer_encoder_selfattn_layer_type == "rel_selfattn"
        return {
            "adim must be even and a multiple of aheads": self.adim % self.aheads or self.adim % 2,
            "rotary needs adim / aheads to be even": (
                positions == "rotary" and self.adim // self.aheads % 2
            ),
            "rel_pos and rel_selfattn go together": relative != (positions == "rel_pos"),
            "cnn-module-kernel must be odd": self.cnn_module_kernel % 2 == 0,
            "macaron-style and use-cnn-module need model-module: conformer": (
                not self.is_conformer and (self.macaron_style or self.use_cnn_module)
            ),
            "an encoder without self-attention needs use-cnn-module": (
                not self.has_self_attention and not self.use_cnn_module
            ),
            "adaptive-profiling needs transformer-normalize-before: false": (
                self.uses_admin and self.transformer_normalize_before
            ),
        }

    @property
    def is_rnn(self) -> bool:
        return FAMILIES[self.model_module] == "rnn"

    @property
    def is_conformer(self) -> bool:
        return FAMILIES[self.model_module] == "conformer"

    @property
    def frame_steps(self) -> list[int]:
        """The RNN encoder's subsampling, at its input and after each layer."""
        steps = [int(step) for step in self.subsample.split("_")] if self.can_subsample else []
        return (steps + [1] * (self.elayers + 1))[: self.elayers + 1]

    @property
    def has_self_attention(self) -> bool:
        return self.transformer_encoder_selfattn_layer_type != "none"

    @property
    def uses_admin(self) -> bool:
        return self.transformer_init == "adaptive-profiling"

    def layer_shape(self, hidden: int) -> LayerShape:
        attention_dropout = self.transformer_attn_dropout_rate
        return LayerShape(
            width=self.adim,
            heads=self.aheads,
            hidden=hidden,
            dropout=self.dropout_rate,
            attention_dropout=self.dropout_rate if attention_dropout is None else attention_dropout,
            pre_norm=self.transformer_normalize_before,
            admin=self.uses_admin,
        )
