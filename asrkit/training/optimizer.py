"""An optimiser together with its schedule and, for fp16 weights, their fp32 copies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.training import schedules
from asrkit.training.clock import Clock
from asrkit.training.muon import Muon
from asrkit.training.ranks import Ranks, naming_lost_ranks

OptimizerName = Literal["adadelta", "adam", "adamw", "noam", "sgd", "radam", "rmsprop", "muon"]


@dataclass(frozen=True)
class OptimizerOptions:
    """Optimiser and schedule"""

    opt: OptimizerName = option("adadelta", "The optimiser. noam is Adam with Noam's schedule.")
    lr: float | None = option(
        None,
        "The learning rate: if not given, 1 for adadelta and sgd, otherwise 0.001. noam has "
        "transformer-lr.",
        at_least=0,
    )
    weight_decay: float = option(
        0.0,
        "Weight decay: decoupled for adamw, radam and muon, and otherwise an L2 penalty.",
        at_least=0,
    )
    anchor_decay: float = option(
        0.0,
        "Decoupled weight decay towards the weights that training started from (L2-SP), which "
        "holds a fine-tuned model near the original. Each update undoes lr x this of the way.",
        at_least=0,
    )
    eps: float | None = option(
        None, "The optimiser's epsilon: 1e-8 if not given, or 1e-9 for noam.", at_least=0
    )
    eps_decay: float = option(
        0.01,
        "After an epoch that validates worse than the best, multiply Adadelta's eps by this and "
        "go back to the best weights.",
        at_least=0,
    )
    rho: float = option(0.95, "Decay of Adadelta's and RMSprop's averages.", at_least=0, at_most=1)
    momentum: float = option(0.0, "SGD's momentum.", at_least=0, at_most=1)
    adam_beta1: float = option(
        0.9, "Decay of Adam's first moment.", aliases=("beta1",), at_least=0, at_most=0.9999
    )
    adam_beta2: float | None = option(
        None,
        "Decay of Adam's second moment: 0.999 if not given, or 0.98 for noam.",
        aliases=("beta2",),
        at_least=0,
        at_most=0.99999,
    )
    lr_schedule: Literal["constant", "inverse_sqrt", "cosine"] = option(
        "constant", "The learning rate schedule after warm-up."
    )
    warmup_updates: int = option(
        0, "Warm-up: the updates over which the learning rate rises to lr.", at_least=0
    )
    warmup_init_lr: float = option(0.0, "The learning rate that warm-up rises from.", at_least=0)
    cosine_rampdown_starts: float = option(
        0.0, "The epoch where the cosine schedule starts to lower the learning rate.", at_least=0
    )
    cosine_rampdown_ends: float | None = option(
        None,
        "The epoch where the cosine schedule's learning rate reaches 0; the last if not given.",
        at_least=0,
    )
    transformer_lr: float = option(
        10.0, "The factor of the learning rate in Noam's schedule.", at_least=0
    )
    transformer_warmup_steps: int = option(
        25000, "Updates of warm-up in Noam's schedule.", at_least=1
    )

    def __post_init__(self) -> None:
        has_own_rate = self.lr is not None or self.warmup_updates or self.lr_schedule != "constant"
        if self.opt == "noam" and has_own_rate:
            cure = "Set transformer-lr and transformer-warmup-steps, or choose opt: adam."
            raise UserError("noam takes no lr, lr-schedule or warmup-updates", cure=cure)

    @property
    def warmup(self) -> int:
        return self.transformer_warmup_steps if self.opt == "noam" else self.warmup_updates

    @property
    def epsilon(self) -> float:
        return self.eps if self.eps is not None else 1e-9 if self.opt == "noam" else 1e-8

    def rate(self, step: int, clock: Clock, width: int) -> float:
        if self.opt == "noam":
            return schedules.noam(step, self.transformer_lr, width, self.warmup)
        base = self.lr if self.lr is not None else 1.0 if self.opt in ("adadelta", "sgd") else 1e-3
        rate = schedules.warmed_up(step, base, self.warmup_init_lr, self.warmup)
        if self.lr_schedule == "inverse_sqrt":
            return rate * schedules.inverse_sqrt_decay(step, self.warmup)
        if self.lr_schedule == "cosine":
            ends = clock.epochs if self.cosine_rampdown_ends is None else self.cosine_rampdown_ends
            return rate * schedules.cosine_decay(clock.epoch, self.cosine_rampdown_starts, ends)
        return rate

    def build(
        self, parameters: Sequence[Tensor], in_bfloat16: bool = False
    ) -> torch.optim.Optimizer:
        decay, optim = self.weight_decay, torch.optim
        if self.opt == "sgd":
            # Not fused: that kernel fails when a parameter gets its first gradient late.
            return optim.SGD(parameters, lr=0, momentum=self.momentum, weight_decay=decay)
        if self.opt == "adadelta":
            return optim.Adadelta(parameters, rho=self.rho, eps=self.epsilon, weight_decay=decay)
        if self.opt == "rmsprop":
            return optim.RMSprop(parameters, alpha=self.rho, eps=self.epsilon, weight_decay=decay)
        usual_beta2 = 0.98 if self.opt == "noam" else 0.999
        betas = self.adam_beta1, usual_beta2 if self.adam_beta2 is None else self.adam_beta2
        shared: dict[str, Any] = {"betas": betas, "eps": self.epsilon, "weight_decay": decay}
        if self.opt == "muon":
            return Muon(parameters, **shared, in_bfloat16=in_bfloat16)
        if self.opt == "radam":
            return optim.RAdam(parameters, decoupled_weight_decay=True, **shared)
        return (optim.AdamW if self.opt == "adamw" else optim.Adam)(
            parameters, fused=True, **shared
        )


class Optimizer:
    """Steps `parameters`, setting its own rate.

    Parameters that will be fp16 are stepped through fp32 copies, because Adam's variance and
    epsilon underflow in fp16. As "masters" the copies keep what fp16 rounds away; as "scratch"
    they are overwritten from the weights before each step.
    """

    def __init__(
        self,
        parameters: Sequence[nn.Parameter],
        options: OptimizerOptions,
        clock: Clock,
        *,
        width: int = 1,
        start: int = 0,
        copies: Literal["masters", "scratch"] | None = None,
        in_bfloat16: bool = False,  # for the optimiser's own matrix products
        sharded_over: Ranks = Ranks(),
    ) -> None:
        self.parameters = list(parameters)
        self.options = options
        self.clock = clock
        self.width = width
        self.start = start
        self.steps = 0
        self._copies = copies
        self.stepped: list[Tensor] = [p.detach().clone() if copies else p for p in parameters]
        self._ranks = sharded_over
        build = partial(options.build, in_bfloat16=in_bfloat16)
        # `_own` has the state of this rank's share. `_inner` also passes the new weights round.
        self._inner, self._own = _sharded(self.stepped, build, sharded_over)
        places = {id(tensor): place for place, tensor in enumerate(self.stepped)}
        self._places = [places[id(tensor)] for tensor in self._own.param_groups[0]["params"]]
        self._eps_factor = 1.0
        self._anchors: list[Tensor] = []

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        return self._inner.param_groups

    @property
    def rate(self) -> float:
        """The rate of the last step."""
        return float(self.param_groups[0]["lr"])

    @property
    def has_started(self) -> bool:
        return self.clock.updates >= self.start

    @property
    def share(self) -> list[Tensor]:
        """Those of `stepped` whose state this rank keeps."""
        return [self.stepped[place] for place in self._places]

    @property
    def moments_to_come(self) -> int:
        """How many tensors the first step will add for each of its share, at most."""
        if self._own.state:
            return 0
        moments = int(self.options.momentum > 0) if self.options.opt == "sgd" else 2
        return moments + bool(self.options.anchor_decay)

    def scheduled_rate(self, step: int | None = None) -> float:
        """Return the schedule's rate at this step, or else at the latest or the first."""
        return self.options.rate(step or max(self.steps, 1), self.clock, self.width)

    def gradients(self) -> list[Tensor]:
        return [tensor.grad for tensor in self.stepped if tensor.grad is not None]

    def gradient_norm(self) -> float:
        gradients = self.gradients()
        return float(torch.stack(torch._foreach_norm(gradients)).norm()) if gradients else 0.0

    def scale_gradients(self, factor: float) -> None:
        torch._foreach_mul_(self.gradients(), factor)

    def collect(self) -> None:
        """Move fp16 gradients to the copies, so that a window's sum is taken in fp32."""
        for parameter, copy in self._pairs():
            if parameter.grad is not None:
                copy.grad = (
                    parameter.grad.float() if copy.grad is None else copy.grad + parameter.grad
                )
                parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        self.collect()
        if self._copies == "scratch":
            self.adopt_weights()
        self.steps += 1
        self.param_groups[0]["lr"] = self.scheduled_rate()
        self._decay_to_anchors()
        with naming_lost_ranks():
            self._inner.step()
        for parameter, copy in self._pairs():
            parameter.copy_(copy)

    def _decay_to_anchors(self) -> None:
        if (decay := self.options.anchor_decay) and (share := self.share):
            self._anchors = self._anchors or [tensor.detach().clone() for tensor in share]
            torch._foreach_lerp_(share, self._anchors, min(self.rate * decay, 1))

    def zero_grad(self) -> None:
        for tensor in (*self.parameters, *self.stepped):
            tensor.grad = None

    @torch.no_grad()
    def adopt_weights(self) -> None:
        """Bring the copies up to date after the weights were changed from outside."""
        for parameter, copy in self._pairs():
            copy.copy_(parameter)

    def scale_eps(self, factor: float) -> None:
        self._eps_factor *= factor
        # Below this it would be zero in fp32, and Adadelta would divide zero by zero.
        self.param_groups[0]["eps"] = max(self.options.epsilon * self._eps_factor, 1e-37)

    def state_dict(self) -> dict[str, Any]:
        """Every rank calls it. The first gets the state as one process would have it."""
        own_moments = self._own.state_dict()["state"].items()
        moments = self._gathered({self._places[index]: each for index, each in own_moments})
        anchors = self._gathered(dict(zip(self._places, self._anchors, strict=False)))
        return {
            "opt": self.options.opt,
            "shapes": self._shapes,
            "steps": self.steps,
            "eps_factor": self._eps_factor,
            "moments": moments,
            "masters": self.stepped if self._copies == "masters" else [],
            **({"anchors": [anchors[place] for place in sorted(anchors)]} if anchors else {}),
        }

    def _gathered(self, own: dict[int, Any]) -> dict[int, Any]:
        if self._ranks.share.size == 1:
            return own
        shares = self._ranks.gather_on_first(tree_map_only(Tensor, Tensor.cpu, own))
        return {place: each for share in shares for place, each in share.items()}

    @property
    def _shapes(self) -> list[list[int]]:
        return [list(tensor.shape) for tensor in self.stepped]

    @torch.no_grad()
    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take the state but keep today's options. The weights must be loaded first."""
        if (state["opt"], state["shapes"]) != (self.options.opt, self._shapes):
            cure = "Put opt and freeze-mods back, or start from it with --enc-init and --dec-init."
            raise UserError("the snapshot has another optimiser or trains other weights", cure=cure)
        self.steps, self._eps_factor = state["steps"], 1.0
        moments, anchors = state["moments"], state.get("anchors")
        own = {n: moments[place] for n, place in enumerate(self._places) if place in moments}
        self._own.load_state_dict(self._own.state_dict() | {"state": own})
        if state["eps_factor"] != 1:
            self.scale_eps(state["eps_factor"])
        self._anchors = [anchors[at].to(self.stepped[at]) for at in self._places] if anchors else []
        self.adopt_weights()
        for tensor, master in zip(self.stepped, state["masters"], strict=False):
            tensor.copy_(master)

    def _pairs(self) -> list[tuple[nn.Parameter, Tensor]]:
        return list(zip(self.parameters, self.stepped, strict=True)) if self._copies else []


def _sharded(
    tensors: list[Tensor], build: Callable[[Any], torch.optim.Optimizer], ranks: Ranks
) -> tuple[torch.optim.Optimizer, torch.optim.Optimizer]:
    """Return an optimiser of all the tensors, and the one within it of this rank's share."""
    if ranks.share.size == 1:
        return (whole := build(tensors)), whole
    from torch.distributed.optim import ZeroRedundancyOptimizer  # slow to import

    def build_own(groups: Any, **defaults: Any) -> torch.optim.Optimizer:
        return build(groups)

    whole = ZeroRedundancyOptimizer(tensors, build_own, ranks.groups["device"])  # type: ignore[arg-type]
    ranks.on_leaving.callback(setattr, whole, "process_group", None)
    return whole, whole.optim
