"""Hybrid recognisers that are trained from scratch."""

import logging
from collections.abc import Callable

from asrkit.config import Settings
from asrkit.families.hybrid.model import HybridModel, HybridOptions, IntermediateCtcOptions
from asrkit.families.interface import AsrModel, Family, ModelConfig
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.encoders.interface import Encoder
from asrkit.models.encoders.rnn import RnnEncoder, RnnEncoderOptions
from asrkit.models.initialization import initialize, initialize_like_chainer
from asrkit.models.rnn_decoder import RnnDecoder, RnnDecoderOptions
from asrkit.models.transformer import TransformerDecoder
from asrkit.objectives.supervised import HybridObjective

logger = logging.getLogger(__name__)

_FINE_TUNING = ("pretrained_frozen_layers", "pretrained_mask_share")
_CONFORMER_DETAILS = ("cnn_module_kernel", "cnn_module_norm", "transformer_encoder_activation_type")


class HybridFamily(Family):
    """Any encoder, with a CTC head and a Transformer decoder."""

    objective = HybridObjective
    tolerates = (*_FINE_TUNING, *_CONFORMER_DETAILS)

    def __init__(self, name: str, encoder: type[Encoder]) -> None:
        self.name = name
        self.options = (
            HybridOptions,
            encoder.Options,
            TransformerDecoder.Options,
            IntermediateCtcOptions,
        )
        self.takes_waveforms = encoder.sample_rate is not None
        self._encoder_options = encoder.Options
        self._new_encoder: Callable[..., Encoder] = encoder

    def build(self, config: ModelConfig, input_size: int, vocabulary: Vocabulary) -> AsrModel:
        settings = Settings.from_stored(config, self.name)
        encoder = self._new_encoder(input_size, settings.get(self._encoder_options))
        layers = settings.get(TransformerDecoder.Options)
        model = HybridModel(
            encoder,
            vocabulary,
            settings.get(HybridOptions),
            lambda: TransformerDecoder(len(vocabulary), encoder.width, layers),
        )
        model.add_intermediate_ctc(settings.get(IntermediateCtcOptions))
        initialize(model, layers.transformer_init)
        model.uses_admin = layers.uses_admin
        return model


class RnnFamily(Family):
    """ESPnet1's first model: recurrent in both its encoder and its decoder."""

    name = "rnn"
    options = (HybridOptions, RnnEncoderOptions, RnnDecoderOptions)
    objective = HybridObjective
    tolerates = (*_FINE_TUNING, "aheads", "transformer_length_normalized_loss")

    def build(self, config: ModelConfig, input_size: int, vocabulary: Vocabulary) -> AsrModel:
        settings = Settings.from_stored(config, self.name)
        encoder = RnnEncoder(input_size, settings.get(RnnEncoderOptions))
        model = HybridModel(
            encoder,
            vocabulary,
            settings.get(HybridOptions),
            lambda: RnnDecoder(len(vocabulary), encoder.width, settings.get(RnnDecoderOptions)),
        )
        initialize_like_chainer(model)
        return model

    def start(
        self, settings: Settings, input_size: int, vocabulary: Vocabulary
    ) -> tuple[AsrModel, ModelConfig]:
        options = settings.get(RnnEncoderOptions)
        if not options.can_subsample and options.subsample.strip("1_"):
            logger.warning("as in ESPnet1, subsample has no effect on etype %s", options.etype)
        return super().start(settings, input_size, vocabulary)
