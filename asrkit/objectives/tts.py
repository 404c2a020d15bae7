"""A TTS's own losses on paired data, for each frame."""

from torch import Tensor

from asrkit.data.batch import SpeechBatch
from asrkit.data.speaker_embeddings import SpeakerEmbeddings
from asrkit.data.stream import BatchStream
from asrkit.models.tts.interface import Tts, TtsInput
from asrkit.training.clock import Clock
from asrkit.training.objective import Objective, Term


class TtsObjective(Objective):
    model: Tts

    def __init__(
        self,
        model: Tts,
        width: int,
        stream: BatchStream,
        voices: SpeakerEmbeddings,
        validation_voices: SpeakerEmbeddings,
    ) -> None:
        super().__init__(model, stream, width)
        self._voices = {True: voices, False: validation_voices}
        self.terms = {name: Term() for name in model.loss_names}

    def counts(self, batch: SpeechBatch) -> dict[str, float]:
        return dict.fromkeys(self.terms, int(batch.feature_lengths.sum()))

    def sums(self, batch: SpeechBatch, clock: Clock) -> dict[str, Tensor]:
        voices = self._voices[self.training].of(batch.ids).to(batch.features.device)
        text = TtsInput(batch.tokens, batch.token_lengths, voices)
        losses = self.model.losses(text, batch.features, batch.feature_lengths)
        return {name: loss.sum() for name, loss in losses.items()}

    def before_first_update(self, batch: SpeechBatch) -> None:
        self.model.keep_voices(self._voices[True].spread(len(self.model.voices)))
