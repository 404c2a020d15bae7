"""An endless, resumable stream of batches."""

import logging
import zlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from asrkit.config import option
from asrkit.config.limits import MAX_PROCESSES
from asrkit.data.batch import Batch
from asrkit.data.corpus import Corpus
from asrkit.data.mixture import Mixture
from asrkit.data.plan import Plan
from asrkit.data.workers import load_ahead

logger = logging.getLogger(__name__)
_Job = tuple[list[int], tuple[int, ...]]  # a batch's indices, and the seed of its augmentation


@dataclass(frozen=True)
class StreamOptions:
    """Data order"""

    seed: int = option(
        1,
        "Random seed of the initial weights, the batch order, augmentation and gradient noise.",
        at_least=0,
    )
    sortagrad: int = option(
        0,
        "SortaGrad: so many first epochs go from short utterances to long; -1 for all.",
        at_least=-1,
    )
    n_iter_processes: int = option(
        0,
        "Worker processes that load batches. On a GPU the default is the spare cores, up to 6.",
        at_least=0,
        at_most=MAX_PROCESSES,
    )


@dataclass(frozen=True)
class Share:
    """This process's part of the work."""

    rank: int = 0
    size: int = 1


@dataclass(eq=False, repr=False)
class BatchStream:
    """Passes through a plan again and again, in a new order each epoch.

    A batch is a function of the seed, the epoch and the position, so the stream's whole state is
    two numbers. All ranks walk the same plan and each takes its share of every batch's rows: they
    cannot fall out of step. A rank whose share is empty gets None.
    """

    corpus: Corpus
    plan: Plan
    options: StreamOptions = StreamOptions()
    share: Share = Share()
    name: str = "main"
    mixture: Mixture | None = None  # without one, an epoch has each batch of the plan once

    def __post_init__(self) -> None:
        self.pin_memory = False
        self.epoch = 0
        self.position = 0
        self._batches: Generator[Batch | None, None, None] | None = None
        self.epoch_length = sum(self.mixture.draws) if self.mixture else len(self.plan)
        draws = self.mixture.draws if self.mixture else []
        self._fingerprint = zlib.crc32(
            repr((self.corpus.fingerprint(), self.plan, *draws)).encode()
        )

    @property
    def epoch_detail(self) -> float:
        return self.epoch + self.position / self.epoch_length

    @property
    def left_in_epoch(self) -> int:
        return self.epoch_length - self.position

    def __iter__(self) -> "BatchStream":
        return self

    def __next__(self) -> Batch | None:
        if self._batches is None:
            jobs = self._jobs(self.epoch, self.position)
            load = partial(_load, self.corpus, self.name)
            self._batches = load_ahead(load, jobs, self.options.n_iter_processes, self.pin_memory)
        batch = next(self._batches)
        finished, self.position = divmod(self.position + 1, self.epoch_length)
        self.epoch += finished
        return batch

    next = __next__  # the name that updaters written for Chainer call

    def once(self) -> Iterator[Batch]:
        """Yield this rank's share of whole batches, so that the ranks see each utterance once."""
        for indices in self.plan[self.share.rank :: self.share.size]:
            yield replace(self.corpus.load(indices), stream=self.name)

    def first(self) -> Batch:
        """The whole of the batch that training starts with."""
        indices, seed = next(self._jobs(0, 0, whole=True))
        return replace(self.corpus.load(indices, seed), stream=self.name)

    def largest(self) -> Batch | None:
        """This rank's share of the batch that needs most memory."""
        indices = max(self.plan, key=self.corpus.size)[self.share.rank :: self.share.size]
        return _load(self.corpus, self.name, (indices, ()))

    def close(self) -> None:
        if self._batches is not None:
            self._batches.close()
            self._batches = None

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": self.epoch, "position": self.position, "checksum": self._fingerprint}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.close()
        self.epoch, self.position = state["epoch"], state["position"]
        # Older snapshots have a checksum of another kind, and are taken on trust.
        checksum = state.get("checksum", self._fingerprint)
        if checksum != self._fingerprint or self.position >= self.epoch_length:
            self.position = 0
            changed = "the data or the batches of stream '%s' have changed; epoch %d starts over"
            logger.warning(changed, self.name, self.epoch + 1)

    def _jobs(self, first_epoch: int, position: int, whole: bool = False) -> Iterator[_Job]:
        share, length = Share() if whole else self.share, self.epoch_length
        for epoch in count(first_epoch):
            seed, order = (self.options.seed, zlib.crc32(self.name.encode())), np.arange(length)
            places, passes = order, np.full(length, epoch)
            if self.mixture:
                places, passes = self.mixture.epoch(epoch, seed)
            if self.options.sortagrad == -1 or epoch < self.options.sortagrad:
                order = order[::-1]
            else:
                order = np.random.default_rng((*seed, epoch)).permutation(length)
            for index in order[position:]:
                rows = self.plan[places[index]][share.rank :: share.size]
                yield rows, (*seed, int(passes[index]), 1)
            position = 0


def _load(corpus: Corpus, stream: str, job: _Job) -> Batch | None:
    indices, seed = job
    return replace(corpus.load(indices, seed), stream=stream) if indices else None
