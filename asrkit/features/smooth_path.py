"""Viterbi where a jump costs the square of its size, in time linear in the states.

With g(j) = cost(j) + j²/2, the cheapest way into state i is i²/2 + min over j of g(j) - i·j. A
state beats both its neighbours only for those i that lie between the slopes of g to its left and
to its right, so few pairs need trying (Felzenszwalb and Huttenlocher 2012).
"""

from itertools import pairwise

import numpy as np


def cheapest_path(costs: np.ndarray) -> np.ndarray:
    """Find the cheapest path through (frames, states), overwriting them. A jump of n costs n²/2."""
    size = costs.shape[1]
    states, bounds = np.arange(size), np.arange(size + 1)
    squares = states**2 / 2
    # Row by row, `costs` becomes g(j) + j, whose slopes are the bounds when rounded down.
    costs += 2 * squares + states
    costs[0] -= squares
    slopes, edges = np.empty(size - 1, np.intp), np.full(size + 1, size)
    edges[0] = 0
    first, stop, inner = edges[:-1], edges[1:], edges[1:-1]
    numbers, best = np.arange(size * size), np.empty(size + 1)
    reached = best[1:]
    for before, now in pairwise(costs):
        np.subtract(before[1:], before[:-1], out=slopes, casting="unsafe")
        bounds.take(slopes, out=inner, mode="clip")
        counts = np.maximum(stop - first, 0)
        sources = states.repeat(counts)
        if len(sources) == size:  # g is convex, so each state has one source
            now += before.take(sources) - sources * bounds[1:]
            continue
        targets = (stop - counts.cumsum()).take(sources) + numbers[1 : len(sources) + 1]
        best.fill(np.inf)
        np.minimum.at(best, targets, before.take(sources) - sources * targets)
        now += reached

    path, ramp = [int((costs[-1] - squares - states).argmin())], np.outer(bounds[1:], states * 1.0)
    for before in costs[-2::-1]:
        path.append(int((before - ramp[path[-1]]).argmin()))
    return np.array(path[::-1])
