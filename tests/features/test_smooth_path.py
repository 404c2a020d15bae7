import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asrkit.features import smooth_path, smooth_path_compiled


@pytest.mark.parametrize("module", [smooth_path, smooth_path_compiled], ids=["numpy", "numba"])
@given(st.integers(1, 6), st.integers(1, 30), st.sampled_from([0, 0.1, 3, 100]), st.integers(0, 99))
def test_no_path_is_cheaper(module, frames, states, roughness, seed):
    costs = roughness * np.random.default_rng(seed).normal(size=(frames, states))
    jumps, least = (np.arange(states)[:, None] - np.arange(states)) ** 2 / 2, costs[0]
    for row in costs[1:]:
        least = row + (jumps + least).min(axis=1)
    path = module.cheapest_path(costs.copy())
    found = costs[np.arange(frames), path].sum() + (np.diff(path) ** 2 / 2).sum()
    assert found == pytest.approx(least.min(), abs=1e-9)
