"""A ridge regression for each step ahead, in which wild misses count for less."""

from collections.abc import Sequence

import numpy as np

from features.windows import Array

TYPICAL_MISS = 0.15

Evidence = tuple[Array, Array, Array]
"""Features, misses at each step, and weights: each regions by weeks by something."""


def ridge_slopes(evidence: Sequence[Evidence], step_scale: Array, penalty: float) -> Array:
    """Features by steps."""
    steps, width = len(step_scale), evidence[0][0].shape[2]
    gram, moment = np.tile(penalty * np.eye(width), (steps, 1, 1)), np.zeros((steps, width))
    for features, miss, weight in evidence:
        weight = np.nan_to_num(weight / np.maximum(1, np.abs(miss) / (TYPICAL_MISS * step_scale)))
        rows, weight = features.reshape(-1, width), weight.reshape(-1, steps)
        gram += np.array([(rows.T * column) @ rows for column in weight.T])
        moment += (weight * np.nan_to_num(miss).reshape(-1, steps)).T @ rows
    return np.linalg.solve(gram, moment[..., None])[..., 0].T
