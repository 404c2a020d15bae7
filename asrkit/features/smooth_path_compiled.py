"""`smooth_path` as plain loops, which Numba makes several times faster than NumPy can be."""

import numba
import numpy as np


@numba.njit(cache=True)
def cheapest_path(costs: np.ndarray) -> np.ndarray:
    """Find the same path as `smooth_path`, trying only sources on the lower convex hull of g."""
    frames, size = costs.shape
    squares, sources = np.arange(size) ** 2 / 2, np.empty((frames, size), np.int16)
    g, hull, heights = costs[0] + squares, np.empty(size, np.intp), np.empty(size)
    for t in range(1, frames):
        top = -1
        for j in range(size):
            # A source is beaten by a neighbour unless their slope lies among the states.
            if (j > 0 and g[j] - g[j - 1] > size) or (j < size - 1 and g[j + 1] - g[j] < 0):
                continue
            while top > 0:
                rise, run = heights[top] - heights[top - 1], hull[top] - hull[top - 1]
                if (g[j] - heights[top]) * run > rise * (j - hull[top]):
                    break
                top -= 1
            top += 1
            hull[top], heights[top] = j, g[j]
        k = 0
        for i in range(size):
            while k < top and heights[k + 1] - heights[k] < i * (hull[k + 1] - hull[k]):
                k += 1
            sources[t, i] = hull[k]
            g[i] = heights[k] - i * hull[k] + costs[t, i] + 2 * squares[i]

    path = np.full(frames, np.argmin(g - squares))
    for t in range(frames - 1, 0, -1):
        path[t - 1] = sources[t, path[t]]
    return path
