"""Choosing the sentences whose transcripts would teach a model most (active learning)."""

import heapq
from collections.abc import Mapping
from typing import NamedTuple

_ORDER = 5  # of the runs of letters that stand for a sentence's content


class Candidate(NamedTuple):
    text: str  # as the model has it
    confidence: float
    seconds: float


def most_worth(candidates: Mapping[str, Candidate], seconds: float) -> list[str]:
    """Fill so many seconds with sentences that the model doubts, and that are unlike each other.

    A sentence is worth its doubt for each run of letters that no chosen sentence has. Counting the
    runs for each second passes over noise and music, of which a model is the least sure.
    """
    runs = {name: _runs_in(each.text) for name, each in candidates.items()}
    covered: set[str] = set()

    def worth(name: str) -> float:
        _, confidence, own_seconds = candidates[name]
        return (1 - confidence) * len(runs[name] - covered) / own_seconds

    # Worth only falls as more is chosen, so only the best needs to be weighed again (Minoux 1978).
    queue, chosen = sorted((-worth(name), name) for name in candidates), []
    while queue and seconds > 0:
        _, name = heapq.heappop(queue)
        if queue and (entry := (-worth(name), name)) > queue[0]:
            heapq.heappush(queue, entry)
            continue
        chosen.append(name)
        covered |= runs[name]
        seconds -= candidates[name].seconds
    return chosen


def _runs_in(text: str) -> set[str]:
    spaced = f" {text.casefold()} "
    return {spaced[at : at + _ORDER] for at in range(max(len(spaced) - _ORDER, 0) + 1)}
