"""Choosing a model's heads, whatever its encoder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from asrkit.config import Settings, option
from asrkit.families.heads.attention import AttentionHead, RnnAttentionHead
from asrkit.families.heads.ctc import CtcHead
from asrkit.families.heads.interface import Head
from asrkit.families.heads.transducer import TransducerHead, TransducerOptions
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.ctc import CtcLayer
from asrkit.models.encoders.interface import Encoder
from asrkit.models.initialization import initialize, initialize_like_chainer
from asrkit.models.layers import DropoutOptions
from asrkit.models.rnn_decoder import RnnDecoder, RnnDecoderOptions
from asrkit.models.transformer import TransformerDecoder

DecoderName = Literal["transformer", "rnn", "transducer"]


@dataclass(frozen=True)
class DecoderChoice:
    """Decoder"""

    decoder: DecoderName | None = option(
        None,
        "The head beside CTC, on any encoder: an attention decoder or a transducer. If not given, "
        "the one that model-module comes with.",
    )


@dataclass(frozen=True)
class HybridOptions(DropoutOptions):
    """CTC and attention"""

    mtlalpha: float = option(
        0.5,
        "CTC's share of the loss; the attention decoder has the rest. A head with no share is "
        "not built.",
        at_least=0,
        at_most=1,
    )


# None is CTC alone.
HEAD_OPTIONS: dict[DecoderName | None, tuple[type, ...]] = {
    None: (HybridOptions,),
    "transformer": (HybridOptions, TransformerDecoder.Options),
    "rnn": (HybridOptions, RnnDecoderOptions),
    "transducer": (TransducerOptions,),
}


def build_heads(
    decoder: DecoderName | None, settings: Settings, encoder: Encoder, vocabulary: Vocabulary
) -> list[Head]:
    """Build CTC and then the decoder, each if it has a share of the loss."""
    size, width = len(vocabulary), encoder.width

    def ctc(weight: float, dropout: float) -> list[Head]:
        if not weight:
            return []
        return [CtcHead(vocabulary, weight, CtcLayer(width, size, dropout), encoder)]

    if decoder == "transducer":
        own = settings.get(TransducerOptions)
        heads = ctc(own.use_ctc_loss * own.ctc_loss_weight, own.ctc_loss_dropout_rate)
        return [*heads, TransducerHead.build(vocabulary, width, own)]
    options = settings.get(HybridOptions)
    heads, rest = ctc(options.mtlalpha, options.dropout_rate), 1 - options.mtlalpha
    if not rest:
        return heads
    if decoder == "transformer":
        layers = TransformerDecoder(size, width, settings.get(TransformerDecoder.Options))
        return [*heads, AttentionHead(vocabulary, rest, layers)]
    cells = RnnDecoder(size, width, settings.get(RnnDecoderOptions))
    return [*heads, RnnAttentionHead(vocabulary, rest, cells)]


def initialize_heads(
    heads: Sequence[Head],
    decoder: DecoderName | None,
    config: Mapping[str, Any],
    on_rnn_encoder: bool = False,
) -> None:
    """Draw their weights as ESPnet1 does: by `transformer-init`, or by Chainer's rule for RNNs."""
    for network in (network for head in heads for network in head.networks.values()):
        if decoder == "transformer":
            initialize(network, config["transformer_init"])
        elif decoder == "rnn" or on_rnn_encoder:
            initialize_like_chainer(network)
