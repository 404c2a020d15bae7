"""Transducers, on any of our encoders."""

from collections.abc import Callable
from typing import Any

from asrkit.config import Settings
from asrkit.families.hybrid.model import IntermediateCtcOptions
from asrkit.families.interface import AsrModel, Family, ModelConfig
from asrkit.families.transducer.model import TransducerModel, TransducerOptions
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.encoders.interface import Encoder
from asrkit.models.encoders.rnn import RnnEncoder
from asrkit.models.initialization import initialize, initialize_like_chainer
from asrkit.objectives.supervised import HybridObjective


class TransducerFamily(Family):
    objective = HybridObjective
    tolerates = ("mtlalpha", "transformer_length_normalized_loss")

    def __init__(self, name: str, encoder: type[Encoder]) -> None:
        self.name = name
        self.options = (encoder.Options, TransducerOptions, IntermediateCtcOptions)
        self._new_encoder: Callable[..., Encoder] = encoder

    def build(self, config: ModelConfig, input_size: int, vocabulary: Vocabulary) -> AsrModel:
        settings = Settings.from_stored(config, self.name)
        layers: Any = settings.get(self.options[0])
        encoder = self._new_encoder(input_size, layers)
        model = TransducerModel(encoder, vocabulary, settings.get(TransducerOptions))
        model.add_intermediate_ctc(settings.get(IntermediateCtcOptions))
        if isinstance(encoder, RnnEncoder):
            initialize_like_chainer(model)
        else:
            initialize(encoder, layers.transformer_init)
            model.uses_admin = layers.uses_admin
        return model
