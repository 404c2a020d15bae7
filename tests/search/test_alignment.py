from itertools import groupby, product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from asrkit.search.alignment import force_align


@given(st.integers(0, 999), st.integers(1, 6), st.lists(st.integers(1, 2), max_size=4))
def test_the_alignment_is_the_best_of_all_paths(seed, frames, tokens):
    log_probs = np.log(np.random.default_rng(seed).dirichlet(np.ones(3), frames))
    paths = [
        path
        for path in product(range(3), repeat=frames)
        if [token for token, _ in groupby(path) if token] == tokens
    ]
    spans = force_align(log_probs, tokens, blank=0)
    if not paths:
        assert spans is None
        return
    found = np.zeros(frames, int)
    for token, span in zip(tokens, spans, strict=True):
        found[span.start : span.end] = token
    assert tuple(found) == max(paths, key=lambda path: log_probs[range(frames), path].sum())
