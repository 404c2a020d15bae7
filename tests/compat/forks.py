"""Updaters and a model in the styles of ESPnet1's forks, written for these tests."""

import argparse
import copy
import logging
import math
from functools import partial

import torch
from torch import nn
from torch.nn.parallel import data_parallel
from torch.nn.utils import clip_grad_norm_

from asrkit.compat import amp, reporter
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
        return super().forward(xs_pad, ilens, unlabelled[2])


class Idle(CustomUpdater):
    def update_core(self):
        pass


class Demanding(CustomUpdater):
    def __init__(self, model, mystery):
        pass


# The mean-teacher style: a model with its teacher inside, a reporter, and flags in a script


def get_parser():
    parser = argparse.ArgumentParser()
    parser.add_argument("--outdir", required=True)
    parser.add_argument("--teacher-decay", type=float, default=0.9)
    parser.add_argument("--unlabel-train-json")
    return parser


class Reporter(reporter.Chain):
    def report(self, supervised, consistency):
        reporter.report({"loss_ce": supervised, "loss_mse": consistency}, self)


class SilentReporter:
    def report(self, loss_ce, loss_mse):
        pass


class WithTeacher(nn.Module):
    """Classifies frames, with CTC, and has `recognize` but no `scorers`."""

    reporter_class = Reporter

    def __init__(self, idim, odim, args):
        super().__init__()
        self.enc, self.reporter = nn.Linear(idim, odim), self.reporter_class()
        self.ema_enc = copy.deepcopy(self.enc).requires_grad_(False)

    def forward(self, xs_pad, ilens, ys_pad, ul_xs_pad, ul_ilens, ul_ys_pad, progress):
        log_probs = self.enc(xs_pad).log_softmax(2).transpose(0, 1)
        loss = nn.functional.ctc_loss(log_probs, ys_pad.clamp(min=0), ilens, (ys_pad >= 0).sum(1))
        consistency = (self.enc(ul_xs_pad) - self.ema_enc(ul_xs_pad)).square().mean()
        self.reporter.report(loss.item(), consistency.item())
        return loss + (0.01 * progress["epoch"] if progress else 0) * consistency

    def recognize(self, x, recog_args, char_list, rnnlm=None):
        return self.enc(torch.from_numpy(x))


class WithSilentReporter(WithTeacher):
    reporter_class = SilentReporter


class WithHypotheses(WithTeacher):
    def recognize(self, x, recog_args, char_list, rnnlm=None):
        end = len(char_list) - 1
        state, _ = rnnlm.predict(None, torch.tensor([end]))
        _, log_probs = rnnlm.predict(state, torch.tensor([char_list.index("B")]))
        tokens = [end, char_list.index("B"), recog_args.beam_size, end]
        return [{"yseq": tokens, "score": log_probs.exp().sum()}]


class TeacherInTheModel(OpenWindow):
    def __init__(self, model, grad_clip_threshold, train_iter, optimizer, device, ngpu, ICT_args):
        super().__init__(train_iter, optimizer)
        self.decay = ICT_args["teacher_decay"]

    def loss(self):
        main, sub = self.get_iterator("main"), self.get_iterator("sub")
        return self.model(*main.next(), *sub.next(), {"epoch": main.epoch})

    def step(self, optimizer):
        super().step(optimizer)
        logging.info("the teacher keeps %s", self.decay)
        pairs = zip(self.model.ema_enc.parameters(), self.model.enc.parameters(), strict=True)
        for own, theirs in pairs:
            own.lerp_(theirs.detach(), 1 - self.decay)


class ReportsItsFlag(Standard):
    def __init__(self, teacher_decay):
        self.decay = teacher_decay

    def update_core(self):
        super().update_core()
        self.report({"decay": self.decay})


# The ASR-TTS style: two models, speaker vectors, and the raw batches of an older ESPnet1


class Synthesiser(nn.Module):
    def __init__(self, idim, odim, args):
        super().__init__()
        self.tokens, self.voice = nn.Embedding(idim, odim), nn.Linear(args.spk_embed_dim, odim)
        self.reporter = SilentReporter()

    def forward(self, tokens, frames, spembs):
        costs = (self.tokens(tokens) + self.voice(spembs) - frames).square().mean(dim=1)
        self.reporter.report(costs.mean(), None)
        return costs


class FirstToken(nn.Module):
    def __init__(self, idim, odim, args):
        super().__init__()
        self.asr = nn.Linear(idim, odim)

    def forward(self, xs_pad, ilens, ys_pad, sample=False):
        policy = torch.distributions.Categorical(logits=self.asr(xs_pad[:, :8].mean(dim=1)))
        tokens = policy.sample() if sample else ys_pad[:, 0]
        return (policy.log_prob(tokens), tokens) if sample else -policy.log_prob(tokens).mean()


class Cycle(CustomUpdater):
    def __init__(self, *args, **kwargs):
        self.model, self.tts_model = kwargs.pop("models")
        params = kwargs.pop("params")
        super().__init__(*args, **kwargs)
        self.converter, self.device = params["converter"], params["device"]

    def update_core(self):
        batch, optimizers = self.get_iterator("main").next(), [self.get_optimizer("main")]
        if len(batch[0]) == 3:
            *x, spembs = self.converter(batch, self.device)
            assert (spembs[:, 0] == x[1]).all()  # the test's vectors start with the length
            run = partial(data_parallel, device_ids=[0]) if self.ngpu else lambda m, x: m(*x)
            log_probs, tokens = run(self.model, (*x, True))
            costs = self.tts_model(tokens, x[0][:, :8].mean(dim=1), spembs / 100)
            loss = (log_probs * (costs - costs.mean()).detach()).mean() + costs.mean()
            optimizers.append(self.get_optimizer("tts_opt"))
        else:
            loss = self.model(*self.converter(batch, self.device))
        self.report({"unpaired": len(optimizers) - 1})
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
