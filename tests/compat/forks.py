"""Updaters and a model in the styles of ESPnet1's forks, written for these tests."""

import copy
import math

from torch import nn
from torch.nn.utils import clip_grad_norm_

from asrkit.compat import amp
from asrkit.compat.espnet1 import CustomUpdater, add_gradient_noise, recursive_to


class Standard(CustomUpdater):
    pass


class OpenWindow(CustomUpdater):
    """Counts its own iterations, and lets a window run past the end of an epoch."""

    def update_core(self):
        self.iteration += 1
        self.backward(self.loss() / self.accum_grad)
        if self.grad_noise:
            add_gradient_noise(self.model, self.iteration, duration=3, eta=0.01)
        self.forward_count += 1
        if self.forward_count < self.accum_grad:
            return
        self.forward_count = 0
        self.step(self.get_optimizer("main"))

    def loss(self):
        return self.model(*self.converter(self.get_iterator("main").next(), self.device)).mean()

    def backward(self, loss):
        loss.backward()

    def step(self, optimizer):
        if not math.isnan(clip_grad_norm_(self.model.parameters(), self.grad_clip_threshold)):
            optimizer.step()
        optimizer.zero_grad()


class Overflowing(OpenWindow):
    def backward(self, loss):
        batches, optimizer = self.get_iterator("main"), self.get_optimizer("main")
        is_forced = (batches.epoch, batches.current_position) == (1, 0)  # an epoch's last batch
        with amp.scale_loss(loss * (1e30 if is_forced else 1), optimizer) as scaled:
            scaled.backward()


class Infinite(OpenWindow):
    def step(self, optimizer):
        next(self.model.parameters()).grad.fill_(math.inf)
        super().step(optimizer)


class NotANumber(OpenWindow):
    def loss(self):
        return super().loss() * (math.nan if self.get_iterator("main").current_position == 2 else 1)


class MeanTeacher(OpenWindow):
    """Makes its teacher late, keeps a count of its own, and sets its own learning rate."""

    teacher = None

    def __init__(self, model, grad_clip_threshold, train_iter, optimizer, converter, device, lr):
        super().__init__(train_iter, optimizer)
        self.model, self.converter, self.first_rate, self.steps = model, converter, lr, 0

    def loss(self):
        if self.teacher is None:
            self.teacher = copy.deepcopy(self.model).requires_grad_(False).eval()
        xs_pad, ilens, _ = recursive_to(self.get_iterator("sub").next(), self.device)
        student, teacher = (m.encoder(xs_pad, ilens)[0] for m in (self.model, self.teacher))
        self.report({"consistency": (consistency := (student - teacher).square().mean())})
        return super().loss() + consistency

    def step(self, optimizer):
        self.steps += 1
        optimizer.param_groups[0]["lr"] = self.first_rate / self.steps
        super().step(optimizer)
        for own, theirs in zip(self.teacher.parameters(), self.model.parameters(), strict=True):
            own.lerp_(theirs.detach(), 0.1)


class AsrAndTts(nn.Module):
    """Needs no ESPnet. Its `tts` learns each utterance's mean frame from its first token."""

    @staticmethod
    def add_arguments(parser):
        parser.add_argument("--tts-weight", type=float, default=1.0)

    def __init__(self, idim, odim, args):
        super().__init__()
        self.asr, self.tts = nn.Linear(idim, odim), nn.Embedding(odim, idim)

    def forward(self, xs_pad, ilens, ys_pad):
        start = xs_pad[:, :8].mean(dim=1)
        asr_loss = nn.functional.cross_entropy(self.asr(start), ys_pad[:, 0])
        return asr_loss, (self.tts(ys_pad[:, 0]) - start).square().mean()


class TwoOptimisers(CustomUpdater):
    def update_core(self):
        asr_loss, tts_loss = self.model(*self.converter(self.get_iterator("main").next()))
        self.report({"loss": asr_loss, "loss_tts": tts_loss})
        for name, loss in (("tts_opt", self.tts_weight * tts_loss), ("main", asr_loss)):
            self.get_optimizer(name).zero_grad()
            loss.backward()
            self.get_optimizer(name).step()


class FourInputs(AsrAndTts):
    def forward(self, xs_pad, ilens, ys_pad, unlabelled):
        return super().forward(xs_pad, ilens, ys_pad)


class Idle(CustomUpdater):
    def update_core(self):
        pass


class Demanding(CustomUpdater):
    def __init__(self, model, mystery):
        pass
