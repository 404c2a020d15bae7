"""The global random generators of every rank, as one piece of state."""

import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from asrkit.training.ranks import Ranks

logger = logging.getLogger(__name__)


def seed_generators(*key: int) -> None:
    seed = int(np.random.SeedSequence([len(key), *key]).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


class Generators:
    """Python's and NumPy's are included because users' objectives may draw from them."""

    def __init__(self, ranks: Ranks) -> None:
        self._ranks = ranks

    def state_dict(self) -> dict[str, Any]:
        name, words, *rest = np.random.get_state()
        own = {
            "python": random.getstate(),
            "numpy": (name, np.asarray(words).tolist(), *rest),
            "cpu": torch.get_rng_state(),
        }
        if self._ranks.device.type == "cuda":
            own["cuda"] = torch.cuda.get_rng_state(self._ranks.device)
        return {"ranks": self._ranks.gather(own)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        share, saved = self._ranks.share, state["ranks"]
        if len(saved) != share.size:
            logger.warning("%d processes continue the work of %d", share.size, len(saved))
        if share.rank < len(saved):
            own = saved[share.rank]
            random.setstate(own["python"])
            np.random.set_state(own["numpy"])
            torch.set_rng_state(own["cpu"])
            if "cuda" in own and self._ranks.device.type == "cuda":
                torch.cuda.set_rng_state(own["cuda"], self._ranks.device)


class OwnGenerators:
    """A random state apart from that of the program around it, of which it starts as a copy.

    torch's dropout can draw only from the global generators, so it is lent to them for a while.
    """

    def __init__(self, ranks: Ranks) -> None:
        self._global = Generators(ranks)
        self._state = self._global.state_dict()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        programs = self._global.state_dict()
        self._global.load_state_dict(self._state)
        try:
            yield
        finally:
            self._state = self._global.state_dict()
            self._global.load_state_dict(programs)

    def state_dict(self) -> dict[str, Any]:
        return self._state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._state = state
