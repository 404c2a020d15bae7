"""Recognisers that are trained from scratch: any encoder, with any heads."""

import logging
from collections.abc import Callable, Sequence

from asrkit.config import Settings
from asrkit.errors import UserError
from asrkit.families.heads.choice import (
    HEAD_OPTIONS,
    DecoderChoice,
    DecoderName,
    build_heads,
    initialize_heads,
)
from asrkit.families.heads.ctc import CtcHead, IntermediateCtcOptions
from asrkit.families.interface import AsrModel, Family, ModelConfig
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.encoders.interface import Encoder
from asrkit.models.encoders.rnn import RnnEncoder, RnnEncoderOptions
from asrkit.models.initialization import initialize, initialize_like_chainer
from asrkit.models.recomputing import RecomputingOptions, recompute_activations

logger = logging.getLogger(__name__)
_OF_ANY_MODEL = (IntermediateCtcOptions, RecomputingOptions)


class FromScratch(Family):
    """An encoder, and the decoder that it has unless the option `decoder` names another."""

    def __init__(self, name: str, encoder: type[Encoder], decoder: DecoderName) -> None:
        self.name = name
        self.takes_waveforms = encoder.sample_rate is not None
        self._new_encoder: Callable[..., Encoder] = encoder
        self._encoder_options = encoder.Options
        self._usual_decoder = decoder
        self.options = self.chosen_options(Settings())

    def chosen_options(self, settings: Settings) -> Sequence[type]:
        heads = HEAD_OPTIONS[self._decoder(settings)]
        return DecoderChoice, self._encoder_options, *heads, *_OF_ANY_MODEL

    def build(self, config: ModelConfig, input_size: int, vocabulary: Vocabulary) -> AsrModel:
        settings = Settings.from_stored(config, self.name)
        encoder = self._new_encoder(input_size, settings.get(self._encoder_options))
        decoder = self._decoder(settings)
        model = AsrModel(encoder, vocabulary, build_heads(decoder, settings, encoder, vocabulary))
        inner = settings.get(IntermediateCtcOptions)
        if inner.layers and isinstance(model.heads[0], CtcHead):
            model.heads[0].read_inner_layers(inner)
        elif inner.self_conditioning:
            raise UserError("self-conditioning needs CTC", cure="Raise mtlalpha above 0.")
        if is_recurrent := isinstance(encoder, RnnEncoder):
            initialize_like_chainer(encoder)
        else:
            initialize(encoder, config.get("transformer_init", "pytorch"))
        initialize_heads(model.heads, decoder, config, is_recurrent)
        return model

    def start(
        self, settings: Settings, input_size: int, vocabulary: Vocabulary
    ) -> tuple[AsrModel, ModelConfig]:
        options: object = settings.get(self._encoder_options)
        if isinstance(options, RnnEncoderOptions) and options.ignores_subsample:
            logger.warning("as in ESPnet1, subsample has no effect on etype %s", options.etype)
        model, config = super().start(settings, input_size, vocabulary)
        if settings.get(RecomputingOptions).activation_checkpointing:
            recompute_activations(model.encoder.checkpointed_parts())
        return model, config

    def _decoder(self, settings: Settings) -> DecoderName:
        return settings.get(DecoderChoice).decoder or self._usual_decoder
