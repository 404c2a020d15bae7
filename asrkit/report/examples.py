"""Attention and CTC plots for a few validation utterances."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import torch

from asrkit.config import option
from asrkit.data.batch import SpeechBatch
from asrkit.data.stream import BatchStream
from asrkit.formats.training_log import Record
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.asr import AsrModel
from asrkit.report.plots import plot_attention, plot_ctc


@dataclass(frozen=True)
class ExampleOptions:
    """Plots"""

    num_save_attention: int = option(3, "Utterances to plot in att_ws/.", at_least=0)
    num_save_ctc: int = option(3, "Utterances to plot in ctc_prob/.", at_least=0)


@dataclass(frozen=True)
class ExamplePlots:
    model: AsrModel
    vocabulary: Vocabulary
    validation: BatchStream
    options: ExampleOptions
    directory: Path

    @torch.no_grad()
    def __call__(self, records: Sequence[Record]) -> None:
        model, options = self.model, self.options
        was_training, weight = model.training, next(model.parameters())
        model.eval()
        for rank, index in enumerate(self._typical_utterances()):
            batch = self.validation.corpus.load([index]).to(weight.device, weight.dtype)
            assert isinstance(batch, SpeechBatch)
            name = f"{quote(batch.ids[0], safe='')}.ep.{records[-1]['epoch']}.png"
            encoded = model.encoder(batch.features, batch.feature_lengths)
            frames, padding = encoded.frames, encoded.padding
            if model.decoder and rank < options.num_save_attention:
                inputs, _ = batch.inputs_and_targets(self.vocabulary.end)
                weights = model.decoder.source_attention(inputs, frames, padding.keys)[:, 0]
                plot_attention(weights.float().cpu().numpy(), self.directory / "att_ws" / name)
            if model.ctc and rank < options.num_save_ctc:
                probs = model.ctc(frames)[0].exp().T.cpu().numpy()
                tokens = {token: probs[token] for token in batch.transcripts()[0]}
                plot_ctc(probs[self.vocabulary.blank], tokens, self.directory / "ctc_prob" / name)
        model.train(was_training)

    def _typical_utterances(self) -> list[int]:
        wanted = max(self.options.num_save_attention, self.options.num_save_ctc)
        longest_first = [index for batch in self.validation.plan for index in batch]
        return longest_first[max(0, len(longest_first) - wanted) // 2 :][:wanted]
