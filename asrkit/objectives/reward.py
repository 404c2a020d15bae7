"""The cycle's reward model, and a check that it tells better transcripts from worse."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from asrkit.data.batch import TextBatch, pad_matrices, pad_tokens
from asrkit.data.speaker_embeddings import SpeakerEmbeddings
from asrkit.errors import UserError, some
from asrkit.formats.ark import read_matrix
from asrkit.formats.data_json import read_data_json, require_dimension
from asrkit.models.lm import LanguageModel
from asrkit.models.tts.interface import Tts, TtsInput
from asrkit.objectives.policy import ranked_pairs, with_worst_costs
from asrkit.scoring.alignment import count_errors
from asrkit.training.frozen import Frozen, FullPrecision

logger = logging.getLogger(__name__)
_NEAR_CHANCE = 60


class Costs(NamedTuple):
    """Costs for each frame, as (utterances, samples): infinite where the TTS cannot align one."""

    total: Tensor
    of_tts: Tensor


class RewardModel(FullPrecision):
    """A TTS and perhaps a language model, which score in fp32 and without dropout.

    Given a `scorer`, that scores in the place of `tts`, which then only speaks.
    """

    def __init__(
        self,
        tts: Tts,
        lm: LanguageModel | None = None,
        lm_weight: float = 0.0,
        scorer: Tts | None = None,
    ) -> None:
        super().__init__()
        self.tts = tts
        self.scorer = Frozen(scorer) if scorer else None
        self.lm = Frozen(lm) if lm else None
        self.lm_weight = lm_weight

    @property
    def like(self) -> Tensor:
        """A tensor with the device and the type that the TTS takes."""
        return self.tts.voices

    @contextmanager
    def inference_mode(self) -> Iterator[Tts]:
        was_training = self.tts.training
        try:
            with torch.no_grad(), torch.autocast(self.like.device.type, enabled=False):
                yield self.tts.eval()
        finally:
            self.tts.train(was_training)

    def costs(
        self, samples: Sequence[Sequence[int]], features: Tensor, lengths: Tensor, voices: Tensor
    ) -> Costs:
        """Score the samples. A confident recogniser repeats itself, so each is scored once."""
        count = len(samples) // len(lengths)
        pairs = [(index // count, tuple(sample)) for index, sample in enumerate(samples)]
        place = {pair: index for index, pair in enumerate(dict.fromkeys(pairs))}
        rows = [row for row, _ in place]
        tokens, token_lengths = pad_tokens([sample for _, sample in place])
        spoken = TtsInput(tokens.to(self.like.device), token_lengths, voices.to(self.like)[rows])
        with self.inference_mode() as tts:
            scorer = self.scorer.model if self.scorer else tts
            total = of_tts = scorer.cost(spoken, features.to(self.like)[rows], lengths[rows])
            if self.lm:
                total = total + self.lm_weight * self._surprise(spoken) / lengths[rows].to(total)
        places = [place[pair] for pair in pairs]
        return Costs(total[places].view(-1, count), of_tts[places].view(-1, count))

    def _surprise(self, spoken: TtsInput) -> Tensor:
        assert self.lm is not None
        text = TextBatch(ids=[], tokens=spoken.tokens, token_lengths=spoken.lengths)
        inputs, targets = text.inputs_and_targets(self.tts.end, self.tts.end)
        logits, _ = self.lm.model(inputs)
        losses = torch.nn.functional.cross_entropy(
            logits.mT, targets, ignore_index=-1, reduction="none"
        )
        return losses.sum(dim=1)


class StoredTargets:
    """What a TTS is to rebuild of each utterance, where that is not the recogniser's input."""

    def __init__(self, path: Path, tts: Tts, xvector_scp: Path | None) -> None:
        utterances = read_data_json(path)
        require_dimension(utterances, tts.feature_size, path)
        self._path = path
        self._locations = {utterance.id: utterance.features for utterance in utterances}
        self._voices = SpeakerEmbeddings(utterances, xvector_scp, tts.voices.size(1))

    def lacking(self, ids: Iterable[str]) -> list[str]:
        return [name for name in ids if name not in self._locations]

    def require(self, ids: Iterable[str]) -> None:
        if missing := self.lacking(ids):
            raise UserError(f"lacks {some(missing)} of the unpaired speech", where=self._path)

    def of(self, ids: Sequence[str]) -> tuple[Tensor, Tensor, Tensor]:
        """The features, their lengths and the voices."""
        features, lengths = pad_matrices([read_matrix(self._locations[name]) for name in ids])
        return features, lengths, self._voices.of(ids)


class RewardCheck:
    """Gathers scored samples of speech whose transcripts are known."""

    def __init__(self) -> None:
        self._costs: list[Costs] = []
        self._errors: list[int] = []

    def add(self, references: list[list[int]], samples: list[list[int]], costs: Costs) -> None:
        repeated = (row for row in references for _ in range(costs.total.size(1)))
        self._errors += map(count_errors, repeated, samples)
        self._costs.append(costs)

    def report(self) -> None:
        """Log how well the costs rank, and the TTS's alone, whose faults an LM could hide."""
        shares = []
        for parts in zip(*self._costs, strict=True):
            costs = with_worst_costs(torch.cat(parts))
            right, pairs = ranked_pairs(costs, torch.tensor(self._errors).view_as(costs))
            if not pairs:
                logger.warning("no two samples of a dev utterance differ: the reward is not tested")
                return
            shares.append(100 * right / pairs)
        said = "the cost ranks the better of two sampled transcripts first in %.1f %% of %d dev "
        logger.info(said + "pairs; the TTS's alone in %.1f %%", shares[0], pairs, shares[1])
        if min(shares) < _NEAR_CHANCE:
            logger.warning("that is near chance, so the reward is noise. Try the monotonic TTS.")
