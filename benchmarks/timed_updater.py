"""The updater with a stopwatch on each of its parts, for updater_share.py."""

import json
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch

from asrkit import CustomUpdater


class TimedUpdater(CustomUpdater):
    """Prints the seconds of the second epoch's parts. Its validation is not one of them."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.seconds: dict[str, float] = defaultdict(float)
        self._time(self, "next_window", "data")
        self._time(self, "backward", "forward and backward")
        self._time(self, "gradient_norms", "norm, noise and clip")
        self._time(self, "clip_and_add_noise", "norm, noise and clip")
        self._time(self.get_optimizer("main"), "step", "optimiser")
        self._time(self.objective, "after_update", "teacher")

    def update(self) -> bool:
        if self.epoch_detail == 1:
            self.seconds.clear()
            self._started = self._now()
        updated = super().update()
        if self.epoch_detail == 2:
            rest = self._now() - self._started - sum(self.seconds.values())
            print(json.dumps(self.seconds | {"logging and the rest": rest}))
        return updated

    def _time(self, owner: object, method: str, part: str) -> None:
        untimed: Callable[..., object] = getattr(owner, method)

        def timed(*arguments: object) -> object:
            started, result = self._now(), untimed(*arguments)
            self.seconds[part] += self._now() - started
            return result

        setattr(owner, method, timed)

    def _now(self) -> float:
        if self.ranks.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()
