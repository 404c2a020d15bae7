"""The hybrid recogniser: an encoder with a CTC head, an attention decoder, or both."""

from torch import Tensor, nn

from asrkit.models.encoder import Encoder
from asrkit.models.initialization import initialize, initialize_like_chainer
from asrkit.models.layers import Dropout, at_least_float32
from asrkit.models.options import AsrModelOptions
from asrkit.models.pretrained import PretrainedEncoder
from asrkit.models.rnn_decoder import RnnDecoder
from asrkit.models.rnn_encoder import RnnEncoder
from asrkit.models.transformer import TransformerDecoder

Decoder = TransformerDecoder | RnnDecoder


class CtcHead(nn.Module):
    def __init__(self, width: int, vocabulary_size: int, dropout: float) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)
        self.ctc_lo = nn.Linear(width, vocabulary_size)

    def forward(self, frames: Tensor) -> Tensor:
        """Return log-probabilities, never in half precision."""
        return at_least_float32(self.ctc_lo(self.dropout(frames))).log_softmax(dim=-1)


class AsrModel(nn.Module):
    def __init__(
        self,
        input_size: int,
        vocabulary_size: int,
        options: AsrModelOptions,
        pretrained: PretrainedEncoder | None = None,
    ) -> None:
        super().__init__()
        self.options = options
        self.encoder = pretrained or (RnnEncoder if options.is_rnn else Encoder)(
            input_size, options
        )
        self.ctc: CtcHead | None = None
        self.decoder: Decoder | None = None
        if options.mtlalpha > 0:
            self.ctc = CtcHead(self.encoder.width, vocabulary_size, options.dropout_rate)
        if options.mtlalpha < 1 and options.is_rnn:
            self.decoder = RnnDecoder(vocabulary_size, options)
        elif options.mtlalpha < 1:
            shape = options.layer_shape(options.dunits)
            self.decoder = TransformerDecoder(vocabulary_size, options.dlayers, shape)
        if options.is_rnn:
            initialize_like_chainer(self)
        elif not pretrained:
            initialize(self, options.transformer_init)
