"""Any TTS behind a lexicon: it is given words, and reads phonemes."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asrkit.models.tts.interface import Synthesis, SynthesisOptions, Tts, TtsInput

_WORD_BOUNDARY = 0  # the unit that learns the pauses


class PronouncingTts(Tts):
    def __init__(
        self, pronunciations: Sequence[Sequence[str]], build: Callable[[int], Tts]
    ) -> None:
        """`build` makes the TTS for a number of units, whose last is its end."""
        phonemes = sorted({phoneme for each in pronunciations for phoneme in each})
        reader = build(len(phonemes) + 2)
        super().__init__(reader.feature_size, len(pronunciations), reader.voices.size(1))
        self.reader, self.loss_names, self.width = reader, reader.loss_names, reader.width
        ids = {phoneme: number for number, phoneme in enumerate(phonemes, 1)}
        self._units = [[ids[phoneme] for phoneme in each] for each in pronunciations]

    def losses(self, text: TtsInput, features: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        return self.reader.losses(self._pronounced(text), features, lengths)

    def cost(self, text: TtsInput, features: Tensor, lengths: Tensor) -> Tensor:
        return self.reader.cost(self._pronounced(text), features, lengths)

    def synthesize(self, text: TtsInput, options: SynthesisOptions) -> list[Synthesis]:
        return self.reader.synthesize(self._pronounced(text), options)

    def units_in(self, transcripts: Iterable[Sequence[int]]) -> Tensor:
        return super().units_in(map(self._units_of, transcripts))

    def can_align(self, token_lengths: Tensor, feature_lengths: Tensor) -> Tensor:
        return self.reader.can_align(token_lengths, feature_lengths)

    def keep_voices(self, voices: Tensor) -> None:
        super().keep_voices(voices)
        self.reader.keep_voices(voices)

    def _units_of(self, words: Sequence[int]) -> list[int]:
        return [unit for word in words for unit in (_WORD_BOUNDARY, *self._units[word])][1:]

    def _pronounced(self, text: TtsInput) -> TtsInput:
        sentences = zip(text.tokens.tolist(), text.lengths.tolist(), strict=True)
        rows = [torch.tensor(self._units_of(row[:n]), dtype=torch.long) for row, n in sentences]
        units = pad_sequence(rows, batch_first=True).to(text.tokens.device)
        return TtsInput(units, torch.tensor([len(row) for row in rows]), text.voices)
