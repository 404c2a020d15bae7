"""Which utterances go together in a batch, by ESPnet1's rules."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np

from asrkit.config import option
from asrkit.errors import UserError
from asrkit.formats.utterances import Utterance, UtteranceTable

Plan = list[list[int]]  # batches of indices, from the longest utterances to the shortest


@dataclass(frozen=True)
class BatchOptions:
    """Batching"""

    batch_count: Literal["auto", "seq", "bin", "frame"] = option(
        "auto",
        "What limits a batch: batch-size (seq), batch-bins (bin) or batch-frames-* (frame). "
        "auto takes the first that is given.",
    )
    batch_size: int = option(
        0, "Utterances in a batch, for each GPU.", aliases=("batch-seqs",), at_least=0
    )
    maxlen_in: int = option(
        800,
        "Long utterances get smaller batches: batch-size is divided by 1 + frames // maxlen-in.",
        aliases=("batch-seq-maxlen-in",),
        at_least=1,
    )
    maxlen_out: int = option(
        150,
        "Long transcripts get smaller batches: batch-size is divided by 1 + tokens // maxlen-out.",
        aliases=("batch-seq-maxlen-out",),
        at_least=1,
    )
    batch_bins: int = option(
        0,
        "Values in a batch: utterances x (frames x feature size + tokens x vocabulary size).",
        at_least=0,
    )
    batch_frames_in: int = option(0, "Input frames in a batch, with padding.", at_least=0)
    batch_frames_out: int = option(0, "Tokens in a batch, with padding.", at_least=0)
    batch_frames_inout: int = option(
        0, "Input frames plus tokens in a batch, with padding.", at_least=0
    )
    minibatches: int = option(0, "If above 0, use only so many batches, for a quick trial.")

    def unit(self) -> str:
        frames = self.batch_frames_in or self.batch_frames_out or self.batch_frames_inout
        for unit, size in (("seq", self.batch_size), ("bin", self.batch_bins), ("frame", frames)):
            if size and self.batch_count in ("auto", unit):
                return unit
        cure = "Set batch-size, batch-bins or batch-frames-in, to suit batch-count."
        raise UserError("the batches have no size", cure=cure)


def plan_batches(
    utterances: Sequence[Utterance], options: BatchOptions, gpus: int = 1, feature_size: int = 0
) -> Plan:
    """Batch utterances of like length, of one set and category. Any fits a batch by itself.

    `feature_size` stands for their own dimension, where features are yet to be computed.
    """
    unit, table = options.unit(), UtteranceTable.of(utterances)
    frames, token_counts, dimensions, vocabularies = (
        table.column(name).clip(min=0).tolist()
        for name in ("frames", "tokens", "dimension", "vocabulary_size")
    )

    def fits(batch: list[int], tokens: int) -> bool:
        longest, count = batch[0], len(batch) + 1
        if unit == "seq":
            factor = max(
                frames[longest] // options.maxlen_in, token_counts[longest] // options.maxlen_out
            )
            return count <= options.batch_size * gpus // (1 + factor)
        if unit == "bin":
            features = frames[longest] * (feature_size or dimensions[longest])
            return count * (features + tokens * vocabularies[longest]) <= options.batch_bins
        limits = (
            (frames[longest], options.batch_frames_in),
            (tokens, options.batch_frames_out),
            (frames[longest] + tokens, options.batch_frames_inout),
        )
        return all(count * size <= limit for size, limit in limits if limit)

    plan = []
    longest_first = np.argsort(-table.column("frames"), kind="stable")
    categories, sets = (table.column(name)[longest_first] for name in ("category", "set"))
    codes = sorted(range(len(table.categories)), key=table.categories.__getitem__)
    for number, code in product(np.unique(sets), codes):
        alike = longest_first[(categories == code) & (sets == number)]
        plan += fill_batches(alike.tolist(), token_counts, fits)
    plan.sort(key=lambda batch: -frames[batch[0]])
    return plan[: options.minibatches] if options.minibatches > 0 else plan


def fill_batches(
    order: Iterable[int], token_counts: Sequence[int], fits: Callable[[list[int], int], bool]
) -> Plan:
    """Add to a batch while `fits(batch, most tokens in a row)` allows one more."""
    plan: Plan = []
    max_tokens = 0
    for index in order:
        max_tokens = max(max_tokens, token_counts[index])
        if plan and fits(plan[-1], max_tokens):
            plan[-1].append(index)
        else:
            plan.append([index])
            max_tokens = token_counts[index]
    return plan
