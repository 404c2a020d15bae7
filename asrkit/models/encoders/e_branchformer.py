"""The E-Branchformer encoder (Kim et al. 2022). Its parameters have ESPnet2's names."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.models.encoders.transformer import TransformerEncoder
from asrkit.models.layers import Dropout, FeedForward, LayerShape, along_time, layer_norm
from asrkit.models.options import kernel_option, width_option
from asrkit.models.padding import Padding


class EBranchformerEncoder(TransformerEncoder):
    relu_after_linear_input = False

    @dataclass(frozen=True)
    class Options(TransformerEncoder.Options):
        """The E-Branchformer encoder"""

        cgmlp_linear_units: int = width_option(
            2048, "Width of the convolutional gating MLP (cgMLP), an even number.", at_least=2
        )
        cgmlp_conv_kernel: int = kernel_option(
            31, "Kernel size of the cgMLP's convolution, an odd number."
        )
        merge_conv_kernel: int = kernel_option(
            31, "Kernel size of the convolution that merges the branches, odd too."
        )
        macaron_ffn: bool = option(
            True, "Half-step feed-forward blocks at both ends of a layer, not one at its end."
        )

        def __post_init__(self) -> None:
            super().__post_init__()
            if self.cgmlp_linear_units % 2:
                raise UserError("cgmlp-linear-units must be even")
            if not (self.cgmlp_conv_kernel % 2 and self.merge_conv_kernel % 2):
                raise UserError("cgmlp-conv-kernel and merge-conv-kernel must be odd")
            if not self.transformer_normalize_before:
                raise UserError("the E-Branchformer needs transformer-normalize-before: true")

    options: Options

    def new_layer(self) -> nn.Module:
        return EBranchformerLayer(self.shape, self.options)


class EBranchformerLayer(nn.Module):
    """Self-attention for global context and a cgMLP for local, side by side and then merged."""

    def __init__(self, shape: LayerShape, options: EBranchformerEncoder.Options) -> None:
        super().__init__()
        width = shape.width
        self.feed_forward_macaron = FeedForward(shape, "swish") if options.macaron_ffn else None
        if options.macaron_ffn:
            self.norm_ff_macaron = layer_norm(width)
        self.norm_mha, self.attn = layer_norm(width), options.attention(shape)
        self.norm_mlp = layer_norm(width)
        self.cgmlp = GatingMlp(shape, options.cgmlp_linear_units, options.cgmlp_conv_kernel)
        self.depthwise_conv_fusion = DepthwiseConv(2 * width, options.merge_conv_kernel)
        self.merge_proj = nn.Linear(2 * width, width)
        self.norm_ff, self.feed_forward = layer_norm(width), FeedForward(shape, "swish")
        self.feed_forward_step = 0.5 if options.macaron_ffn else 1.0
        self.norm_final = layer_norm(width)
        self.dropout = Dropout(shape.dropout)

    def forward(self, x: Tensor, padding: Padding) -> Tensor:
        if self.feed_forward_macaron:
            x = self._plus_feed_forward(x, self.feed_forward_macaron(self.norm_ff_macaron(x)))
        attended = self.attn.within(self.norm_mha(x), padding)
        gated = self.cgmlp(self.norm_mlp(x), padding)
        branches = self.dropout(torch.cat([attended, gated], dim=2))
        merged = self.merge_proj(branches + self.depthwise_conv_fusion(branches, padding))
        x = x + self.dropout(merged)
        return self.norm_final(self._plus_feed_forward(x, self.feed_forward(self.norm_ff(x))))

    def _plus_feed_forward(self, x: Tensor, branch: Tensor) -> Tensor:
        return x.add(self.dropout(branch), alpha=self.feed_forward_step)


class GatingMlp(nn.Module):
    """The cgMLP (Sakuma et al. 2021): half of its channels, convolved, gate the other half."""

    def __init__(self, shape: LayerShape, hidden: int, kernel: int) -> None:
        super().__init__()
        self.channel_proj1 = nn.Sequential(nn.Linear(shape.width, hidden), nn.GELU())
        conv = DepthwiseConv(hidden // 2, kernel)
        assert conv.bias is not None
        nn.init.normal_(conv.weight, std=1e-6)  # so that the gate starts open
        nn.init.ones_(conv.bias)
        self.csgu = nn.ModuleDict({"norm": layer_norm(hidden // 2), "conv": conv})
        self.channel_proj2 = nn.Linear(hidden // 2, shape.width)
        self.dropout = Dropout(shape.dropout)

    def forward(self, x: Tensor, padding: Padding) -> Tensor:
        content, gate = self.channel_proj1(x).chunk(2, dim=2)
        gate = self.csgu["conv"](self.csgu["norm"](gate), padding)
        return self.channel_proj2(self.dropout(content * gate))


class DepthwiseConv(nn.Conv1d):
    """Convolve (batch, time, width) along time. Unlike ESPnet2's, it masks the padding."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__(width, width, kernel, groups=width)

    def forward(self, x: Tensor, padding: Padding) -> Tensor:  # type: ignore[override]
        return along_time(self, x * padding.valid[..., None])
