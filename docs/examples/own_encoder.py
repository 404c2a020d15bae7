"""A new encoder: a time-delay neural network. Give `--model-module own_encoder.py:Tdnn`."""

from dataclasses import dataclass

from torch import Tensor, nn

from asrkit import Encoded, Encoder, option


class Tdnn(Encoder):
    @dataclass(frozen=True)
    class Options:
        """The time-delay network"""

        tdnn_width: int = option(128, "Channels in each of the TDNN's layers.", at_least=1)
        tdnn_dilations: tuple[int, ...] = option(
            (1, 2, 3, 1), "The dilation of each of the TDNN's layers.", at_least=1
        )
        tdnn_subsampling: int = option(4, "Input frames for each output frame.", at_least=1)

    def __init__(self, input_size: int, options: Options) -> None:
        super().__init__(input_size, options.tdnn_width)
        width, self.stride = options.tdnn_width, options.tdnn_subsampling
        self.subsample = nn.Conv1d(input_size, width, self.stride, self.stride)
        self.layers = nn.ModuleList(
            nn.Conv1d(width, width, 3, padding=dilation, dilation=dilation)
            for dilation in options.tdnn_dilations
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in self.layers)

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return lengths // self.stride

    def forward(self, features: Tensor, lengths: Tensor) -> Encoded:
        x, padding = Encoded.of(self.subsample(features.mT).mT, self.output_lengths(lengths))
        for layer, norm in zip(self.layers, self.norms, strict=True):
            x = x * padding.valid[..., None]  # so that no real frame hears the padding
            x = norm(x + layer(x.mT).mT.relu())
        return Encoded(x, padding)
