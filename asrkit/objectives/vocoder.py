"""A vocoder against its discriminators: a least-squares GAN, with a multi-resolution STFT loss."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from asrkit.config import option
from asrkit.data.stream import BatchStream
from asrkit.data.waveform_segments import SegmentBatch
from asrkit.models.layers import at_least_float32
from asrkit.models.vocoder.discriminators import DiscriminatorOptions, Discriminators
from asrkit.models.vocoder.spectra import resolutions_at, stft_loss
from asrkit.models.vocoder.univnet import UnivNet
from asrkit.training.clock import Clock
from asrkit.training.objective import Objective, OptimizerSpec, Term
from asrkit.training.optimizer import OptimizerOptions

DISCRIMINATORS = "discriminators"


@dataclass(frozen=True)
class AdversarialOptions(DiscriminatorOptions):
    """Adversarial training"""

    stft_weight: float = option(
        2.5, "Weight of the multi-resolution STFT loss, beside the adversarial one.", at_least=0
    )
    discriminator_start: int | None = option(
        None,
        "Updates that the generator makes on the STFT loss alone. If not given, a fifth of the "
        "run's, and at most 200000.",
        at_least=0,
    )
    discriminator_lr: float | None = option(
        None, "The discriminators' learning rate; the generator's if not given.", at_least=0
    )


class VocoderObjective(Objective):
    """Validation measures the STFT loss alone, since the discriminators are a moving target."""

    def __init__(
        self,
        model: UnivNet,
        stream: BatchStream,
        sample_rate: int,
        options: AdversarialOptions,
        optimizer: OptimizerOptions,
    ) -> None:
        super().__init__(model, stream)
        self.resolutions = resolutions_at(sample_rate)
        self.discriminators = Discriminators(self.resolutions, options)
        if options.discriminator_lr is not None:
            optimizer = dataclasses.replace(optimizer, lr=options.discriminator_lr)
        self.optimizers[DISCRIMINATORS] = OptimizerSpec(
            self.discriminators.parameters(), optimizer, start=options.discriminator_start or 0
        )
        self.turns = [DISCRIMINATORS]
        self.terms = {
            "loss_stft": Term(options.stft_weight),
            "loss_adversarial": Term(),
            "loss_discriminators": Term(optimizer=DISCRIMINATORS),
        }

    def counts(self, batch: SegmentBatch) -> dict[str, float]:
        return dict.fromkeys(self.terms if self.training else ["loss_stft"], len(batch))

    def sums(self, batch: SegmentBatch, clock: Clock) -> dict[str, Tensor]:
        if clock.turn == DISCRIMINATORS:
            with torch.no_grad():
                made = self.model(batch.features, batch.noise)
            of_real, of_made = self.discriminators(batch.waveforms), self.discriminators(made)
            return {"loss_discriminators": _distance(of_real, 1) + _distance(of_made, 0)}
        made = self.model(batch.features, batch.noise)
        sums = {"loss_stft": stft_loss(made, batch.waveforms, self.resolutions).sum()}
        if self.training:
            is_opposed = clock.updates >= self.optimizers[DISCRIMINATORS].start
            sums["loss_adversarial"] = (
                _distance(self.discriminators(made), 1) if is_opposed else made.new_zeros(())
            )
        return sums


def _distance(scores: Sequence[Tensor], target: float) -> Tensor:
    """A mean over the discriminators and their places, and a sum over the rows."""
    squares = ((at_least_float32(each) - target).square().mean(dim=1) for each in scores)
    return torch.stack([*squares]).mean(dim=0).sum()
