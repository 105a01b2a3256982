"""The negative binomial, for small counts: its quantiles, and its likelihood's gradient."""

import numpy as np
from scipy.special import digamma

from features.windows import Array

LARGEST_COUNT = 120
LOG_SIZES = (-3, 5)
"""Past these bounds the counts are all but certain to be zero, or all but Poisson."""


def negative_binomial_quantiles(mean: Array, size: Array, levels: tuple[float, ...]) -> Array:
    """Cells by levels, up to `LARGEST_COUNT`. The variance is `mean + mean**2 / size`.

    >>> negative_binomial_quantiles(np.array([0.02, 4]), np.array([100, 100]), (0.5, 0.975, 0.99))
    array([[0, 0, 1],
           [4, 8, 9]])
    """
    size = size.clip(*np.exp(LOG_SIZES))
    share, found = mean / (mean + size), np.zeros((len(mean), len(levels)), int)
    chance = below = (1 - share) ** size
    cells = np.arange(len(mean))
    for count in range(1, LARGEST_COUNT + 1):
        found[cells] += below[:, None] < levels
        left = below < max(levels)
        cells, chance, below = cells[left], chance[left], below[left]
        chance = chance * share[cells] * (size[cells] + count - 1) / count
        below = below + chance
    return found


def likelihood_gradient(counts: Array, log_mean: Array, log_size: Array) -> Array:
    """Of the negative log likelihood, with the two parameters as a last axis."""
    mean, size = np.exp(log_mean.clip(-20, 20)), np.exp(log_size.clip(*LOG_SIZES))
    share = mean / (mean + size)
    by_mean = (mean - counts) * (1 - share)
    by_size = -size * (digamma(counts + size) - digamma(size) + np.log(size / (mean + size))) - by_mean
    # A size that is past its bounds has no slope, and is pulled back.
    return np.stack([by_mean, by_size + (log_size - log_size.clip(*LOG_SIZES)) / 10], axis=-1)
